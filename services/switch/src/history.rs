//! The last hour of comparisons, for plots. It stays in this process.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::tally::{Draws, Ratio};

/// The seconds that one [`Point`] covers.
pub const STEP: i64 = 10;
const SPAN: i64 = 3600;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Series {
    AllRoutes,
    Route(String),
    /// Its reference is the stable pods.
    Canary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// When it begins, in Unix seconds.
    pub time: i64,
    pub compared: Ratio,
    pub reference: Latency,
    pub subject: Latency,
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub answers: u32,
    pub p50: f32,
    pub p95: f32,
}

impl Latency {
    fn of(draws: &Draws) -> Self {
        let answers: u64 = draws.latency.values().sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            let reached = draws.latency.iter().find(|(_, count)| {
                seen += **count;
                seen * 100 >= answers * percent
            });
            reached.map_or(0.0, |(bound, _)| *bound as f32 / 1000.0)
        };
        Self { answers: answers as u32, p50: percentile(50), p95: percentile(95) }
    }

    /// Pods share their traffic, so the mean of their percentiles is close to that of all.
    fn merge(&mut self, other: Self) {
        self.answers += other.answers;
        let weight = other.answers as f32 / self.answers.max(1) as f32;
        self.p50 += (other.p50 - self.p50) * weight;
        self.p95 += (other.p95 - self.p95) * weight;
    }
}

/// The points of several pods as one series.
pub fn merged(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut all = BTreeMap::new();
    for point in points {
        let sum = all.entry(point.time).or_insert(Point { time: point.time, ..Point::default() });
        sum.compared.merge(point.compared);
        sum.reference.merge(point.reference);
        sum.subject.merge(point.subject);
    }
    all.into_values().collect()
}

#[derive(Default)]
pub(crate) struct History(HashMap<Series, Line>);

#[derive(Default)]
struct Line {
    points: VecDeque<Point>,
    /// Behind the last point.
    draws: [Draws; 2],
}

impl History {
    /// `draws` are those of the reference and of the subject. `now` is in Unix seconds.
    pub fn add(&mut self, series: Series, compared: Ratio, draws: [&Draws; 2], now: i64) {
        if compared.total == 0 && draws.iter().all(|it| it.latency.is_empty()) {
            return;
        }
        let (line, time) = (self.0.entry(series).or_default(), now - now % STEP);
        if line.points.back().is_none_or(|last| last.time < time) {
            line.points.push_back(Point { time, ..Point::default() });
            line.draws = Default::default();
        }
        line.draws.iter_mut().zip(draws).for_each(|(sum, new)| sum.merge(new));
        let last = line.points.back_mut().expect("a point was just added");
        last.compared.merge(compared);
        [last.reference, last.subject] = line.draws.each_ref().map(Latency::of);
    }

    pub fn forget(&mut self, series: &Series) {
        self.0.remove(series);
    }

    pub fn forget_the_old(&mut self, now: i64) {
        self.0.retain(|_, line| {
            line.points.drain(..line.points.partition_point(|it| it.time <= now - SPAN));
            !line.points.is_empty()
        });
    }

    pub fn points(&self, series: &Series) -> Vec<Point> {
        self.0.get(series).map(|line| line.points.clone().into()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(buckets: &[(u64, u64)]) -> Draws {
        Draws { latency: buckets.iter().copied().collect(), ..Draws::default() }
    }

    #[test]
    fn a_point_sums_ten_seconds_and_lasts_an_hour() {
        let (mut history, one) = (History::default(), Ratio { bad: 1, total: 2 });
        let (quick, slow) = (draws(&[(1000, 90)]), draws(&[(8000, 10)]));
        for (latency, now) in [(&quick, 1001), (&slow, 1009), (&slow, 1010)] {
            history.add(Series::AllRoutes, one, [&quick, latency], now);
        }
        let [first, second] = history.points(&Series::AllRoutes)[..] else { panic!() };
        assert_eq!((first.time, first.compared), (1000, Ratio { bad: 2, total: 4 }));
        assert_eq!(first.subject, Latency { answers: 100, p50: 1.0, p95: 8.0 });
        assert_eq!((second.reference.p95, second.subject.p50), (1.0, 8.0));

        history.forget_the_old(4605);
        assert_eq!(history.points(&Series::AllRoutes), [second]);
        history.forget_the_old(4610);
        assert!(history.0.is_empty());
    }

    #[test]
    fn a_pod_weighs_as_much_as_its_answers() {
        let of = |answers, p50| Point {
            subject: Latency { answers, p50, p95: p50 },
            ..Point::default()
        };
        assert_eq!(merged([of(3, 1.0), of(0, 0.0), of(1, 5.0)]), [of(4, 2.0)]);
    }
}
