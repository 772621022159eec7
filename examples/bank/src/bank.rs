//! Accounts, and transfers between them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccountId(usize);

#[derive(Debug)]
pub struct Account {
    pub name: String,
    pub balance: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Overdrawn { short_by: u64 },
}

#[derive(Debug, Default)]
pub struct Bank {
    accounts: Vec<Account>,
}

impl Bank {
    pub fn open(&mut self, name: &str, balance: u64) -> AccountId {
        let name = name.to_owned();
        self.accounts.push(Account { name, balance });
        AccountId(self.accounts.len() - 1)
    }

    pub fn account(&self, id: AccountId) -> &Account {
        &self.accounts[id.0]
    }

    /// Moves `amount` from one account to another, or changes nothing.
    pub fn transfer(&mut self, from: AccountId, to: AccountId, amount: u64) -> Result<(), Refusal> {
        let available = self.account(from).balance;
        if available < amount {
            let short_by = amount - available;
            return Err(Refusal::Overdrawn { short_by });
        }
        let debited = available - amount;
        let credited = self.account(to).balance + amount;
        self.accounts[from.0].balance = debited;
        self.accounts[to.0].balance = credited;
        Ok(())
    }

    /// Gathers all the money in one account.
    pub fn sweep(&mut self, into: AccountId) -> Result<(), Refusal> {
        for index in 0..self.accounts.len() {
            let amount = self.accounts[index].balance;
            self.transfer(AccountId(index), into, amount)?;
        }
        Ok(())
    }
}
