//! Summaries of a few measurements.

use std::fmt;

/// The middle and the ends of some measurements.
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    /// There must be at least one sample.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted = Vec::from_iter(samples);
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self {
            median: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]),
            least: sorted[0],
            most: sorted[last],
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (
            Self {
                median,
                least,
                most,
            },
            digits,
        ) = (self, f.precision().unwrap_or(2));
        write!(f, "{median:.digits$} ({least:.digits$}-{most:.digits$})")
    }
}

/// The mean in which a ratio and its inverse cancel.
pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spread_of_odd_and_even_counts() {
        assert_eq!(Spread::of([9.0, 1.0, 2.0]).to_string(), "2.00 (1.00-9.00)");
        assert_eq!(
            Spread::of([9.0, 1.0, 2.0, 3.0]).to_string(),
            "2.50 (1.00-9.00)"
        );
    }

    #[test]
    fn a_ratio_and_its_inverse_cancel() {
        assert!((geometric_mean([4.0, 0.25, 8.0].into_iter()) - 2.0).abs() < 1e-9);
    }
}
