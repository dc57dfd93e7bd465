//! The least, greatest and mean of many numbers, and those among them that are not finite.

use std::fmt::Write;

use crate::shadow::expression::{Number, Value};

/// A sum of doubles that have been multiplied by this cannot overflow.
const SCALE: f64 = 1.0 / u64::MAX as f64;

/// `P` tells where a number is. Of equal ones the first counts.
pub struct Statistics<P> {
    least: Option<(Value, P)>,
    greatest: Option<(Value, P)>,
    finite: u64,
    /// Of the finite numbers: as they are, and scaled.
    sums: [f64; 2],
    nans: Tally<P>,
    infinities: Tally<P>,
}

struct Tally<P> {
    count: u64,
    first: Option<P>,
}

impl<P> Tally<P> {
    fn add(&mut self, place: P) {
        self.count += 1;
        self.first.get_or_insert(place);
    }
}

impl<P: Copy> Statistics<P> {
    pub fn new() -> Self {
        let [nans, infinities] = [(); 2].map(|()| Tally { count: 0, first: None });
        Self { least: None, greatest: None, finite: 0, sums: [0.0; 2], nans, infinities }
    }

    pub fn count(&self) -> u64 {
        self.finite + self.nans.count + self.infinities.count
    }

    #[inline]
    pub fn add(&mut self, value: Value, place: P) {
        let real = value.real();
        if real.is_nan() {
            return self.nans.add(place);
        } else if real.is_infinite() {
            self.infinities.add(place);
        } else {
            self.finite += 1;
            self.sums = [self.sums[0] + real, self.sums[1] + real * SCALE];
        }
        if self.least.is_none_or(|(least, _)| value < least) {
            self.least = Some((value, place));
        }
        if self.greatest.is_none_or(|(greatest, _)| value > greatest) {
            self.greatest = Some((value, place));
        }
    }

    fn mean(&self) -> Option<f64> {
        let (count, [plain, scaled]) = (self.finite as f64, self.sums);
        (self.finite > 0)
            .then(|| if plain.is_finite() { plain / count } else { scaled / count / SCALE })
    }

    /// One indented line for each figure.
    pub fn describe(&self, number: Number, name: impl Fn(P) -> String) -> String {
        let extreme = |label, found: Option<(Value, P)>| {
            found.map(|(value, place)| {
                (label, number.show(value).to_string(), format!("at {}", name(place)))
            })
        };
        let tally = |label, tally: &Tally<P>| {
            let place = tally.first.map(|place| format!("first at {}", name(place)));
            (label, tally.count.to_string(), place.unwrap_or_default())
        };
        let mean = self.mean().map(|mean| {
            let precision = if number.size() == 8 { Number::Double } else { Number::Float };
            let remark = if self.finite < self.count() { "of the finite ones" } else { "" };
            ("mean", precision.show(Value::Real(mean)).to_string(), remark.into())
        });
        let rows = [
            extreme("least", self.least),
            extreme("greatest", self.greatest),
            mean,
            number.is_real().then(|| tally("NaNs", &self.nans)),
            (self.infinities.count > 0).then(|| tally("infinite", &self.infinities)),
        ];
        let width = rows.iter().flatten().map(|(_, figure, _)| figure.len()).max().unwrap_or(0);
        rows.into_iter().flatten().fold(String::new(), |mut text, (label, figure, remark)| {
            let _ =
                writeln!(text, "{}", format!("  {label:<9} {figure:<width$}  {remark}").trim_end());
            text
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(number: Number, values: &[f64]) -> String {
        let mut statistics = Statistics::new();
        values.iter().enumerate().for_each(|(at, value)| statistics.add(Value::Real(*value), at));
        let text = statistics.describe(number, |at| format!("#{at}"));
        Vec::from_iter(text.split_whitespace()).join(" ")
    }

    #[test]
    fn nans_and_infinities_are_counted_apart_from_the_mean() {
        assert_eq!(
            describe(Number::Float, &[f64::NAN, 1.0, f64::INFINITY, 1.0, 4.0, f64::NAN]),
            "least 1 at #1 greatest inf at #2 mean 2 of the finite ones NaNs 2 first at #0 \
             infinite 1 first at #2"
        );
        assert_eq!(describe(Number::Float, &[f64::NAN]), "NaNs 1 first at #0");
    }

    #[test]
    fn the_mean_of_huge_numbers_is_finite() {
        assert!(describe(Number::Double, &[1.5e308, 1.5e308]).contains("mean 1.5e308"));
    }
}
