//! k-means, with the assignment on the device and the sums taken over a team.

use sheaf_core::Result;
use sheaf_kernels::{Device, Rows, background::give_way};

use super::{
    Team,
    centroids::{Centroids, Nearness},
};

/// Early rounds move the centroids far, and a part of the sample shows where to. So each round takes
/// one point in so many.
const STRIDES: [usize; 7] = [3, 3, 3, 2, 1, 1, 1];
/// Points that go to the device at once.
const SCAN_POINTS: usize = 8_192;
/// A cluster under the mean size by this factor moves, if one is over it by `CROWDED`.
const STARVED: f32 = 5.0;
const CROWDED: f32 = 2.0;

/// `count` centroids of the team's points. This member has `own`, in random order, and all have
/// `shared`, which is a few of everyone's.
pub fn centroids(
    device: &dyn Device,
    team: &mut dyn Team,
    own: Rows<'_>,
    shared: Rows<'_>,
    count: usize,
) -> Result<Vec<f32>> {
    let dimensions = own.dimensions;
    // The shared points are the first, and would seem nearer than others are if they were seeds too.
    let values = &own.values[own.len().saturating_sub(count) * dimensions..];
    let mut values = team.gather(Rows { values, dimensions }, count)?;
    for (round, stride) in STRIDES.into_iter().enumerate() {
        let rows = Rows {
            values: &values,
            dimensions,
        };
        let (count, centroids) = (
            rows.len(),
            Centroids::new(device, rows, Nearness::Distance)?,
        );
        // Every cluster's sum, and then every cluster's size.
        let mut totals = vec![0.0; count * (dimensions + 1)];
        let (sums, sizes) = totals.split_at_mut(count * dimensions);
        let points = &own.values[..own.len().div_ceil(stride) * dimensions];
        for values in points.chunks(SCAN_POINTS * dimensions) {
            let points = Rows { values, dimensions };
            for (point, nearest) in points.iter().zip(centroids.nearest(points, 1)?) {
                give_way();
                let cluster = nearest[0].list as usize;
                sizes[cluster] += 1.0;
                let sum = &mut sums[cluster * dimensions..][..dimensions];
                (sum.iter_mut().zip(point)).for_each(|(sum, value)| *sum += value);
            }
        }
        team.sum(&mut totals)?;

        let (sums, sizes) = totals.split_at(count * dimensions);
        let clusters = values.chunks_mut(dimensions).zip(sums.chunks(dimensions));
        for ((centroid, sum), size) in clusters.zip(sizes).filter(|(_, size)| **size > 0.0) {
            (centroid.iter_mut().zip(sum)).for_each(|(value, sum)| *value = sum / size);
        }
        if round + 2 < STRIDES.len() {
            let nearest = centroids.nearest(shared, 1)?;
            let clusters = Vec::from_iter(nearest.iter().map(|it| it[0].list as usize));
            let moves = team.leaders(|| moves(shared, &clusters, sizes))?;
            for &[cluster, point] in moves.as_chunks().0 {
                let centroid = &mut values[cluster as usize * dimensions..][..dimensions];
                centroid.copy_from_slice(shared.row(point as usize));
            }
        }
    }
    Ok(values)
}

/// Pairs of a cluster that has hardly any point, and a point of a crowded one to move it to.
///
/// A cluster is split only if two of its points differ, since copies of one point stay together.
fn moves(points: Rows<'_>, clusters: &[usize], sizes: &[f32]) -> Vec<f32> {
    let (mut first, mut others) = (vec![None; sizes.len()], vec![Vec::new(); sizes.len()]);
    for (at, (point, &cluster)) in points.iter().zip(clusters).enumerate() {
        if *first[cluster].get_or_insert(point) != point {
            others[cluster].push(at);
        }
    }
    // Each point that a cluster gives away leaves it a smaller share of its size.
    let offers = others.iter().zip(sizes).flat_map(|(others, size)| {
        let shares = (1..).map(move |pieces| size / pieces as f32);
        shares.zip(others)
    });
    let mut offers = Vec::from_iter(offers);
    offers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mean = sizes.iter().sum::<f32>() / sizes.len() as f32;
    let mut moves = Vec::new();
    for (cluster, &size) in sizes.iter().enumerate() {
        let is_worth = |most: f32| size == 0.0 || (STARVED * size <= mean && most > CROWDED * mean);
        if let Some((_, &point)) = offers.pop_if(|offer| is_worth(offer.0)) {
            moves.extend([cluster as f32, point as f32]);
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_clusters_split_the_most_crowded_but_never_copies_of_one_point() {
        let points = Rows {
            values: &[7.0, 7.0, 7.0, 1.0, 2.0, 3.0, 8.0, 9.0],
            dimensions: 1,
        };
        let clusters = [0, 0, 0, 1, 1, 1, 2, 2];
        let moves = moves(points, &clusters, &[900.0, 60.0, 40.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(moves, [3.0, 4.0, 4.0, 7.0, 5.0, 5.0]);
    }
}
