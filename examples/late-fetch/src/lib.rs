//! Prices an order while the exchange rate is fetched in the background. Nothing waits for the
//! fetch, so now and then the price is worked out without it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::sleep;

#[derive(Default)]
pub struct Shop {
    rate: Mutex<Option<u32>>,
    log: Mutex<Vec<&'static str>>,
}

impl Shop {
    fn note(&self, event: &'static str) {
        self.log.lock().unwrap().push(event);
    }

    async fn fetch_rate(self: Arc<Self>) {
        sleep(Duration::from_millis(1)).await;
        *self.rate.lock().unwrap() = Some(3); // @write
    }

    async fn load_order(&self) -> Vec<u32> {
        self.note("loading");
        sleep(Duration::from_millis(5)).await;
        vec![10, 20]
    }

    pub async fn price(self: Arc<Self>) -> u32 {
        tokio::spawn(self.clone().fetch_rate());
        let order = self.load_order().await;
        let rate = self.rate.lock().unwrap().unwrap_or(1); // @read
        self.note("priced");
        order.iter().sum::<u32>() * rate
    }
}

#[test]
fn the_price_is_converted() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let price = runtime.block_on(Arc::new(Shop::default()).price());
    assert_eq!(price, 90);
}
