//! The six programs that only compute.

use bpvm::glam::DVec3;

use super::next_seed;

pub fn fib(n: usize) -> usize {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

pub fn n_body(size: usize) -> f64 {
    const STEP: f64 = 0.01;
    let mut bodies = vec![(DVec3::ZERO, DVec3::ZERO, 40.0)];
    bodies.extend((1..5).map(f64::from).map(|number| {
        let radius = 6.0 * number;
        (DVec3::new(radius, 0.0, 0.1 * number), DVec3::Y * (40.0 / radius).sqrt(), 0.01 / number)
    }));
    for _ in 0..size {
        let mut rest = &mut bodies[..];
        while let [(position, velocity, mass), others @ ..] = rest {
            for (other_position, other_velocity, other_mass) in &mut *others {
                let offset = *position - *other_position;
                let force = STEP / (offset.length_squared() * offset.length());
                *velocity -= offset * (*other_mass * force);
                *other_velocity += offset * (*mass * force);
            }
            *position += *velocity * STEP;
            rest = others;
        }
    }
    bodies.iter().map(|body| body.0.element_sum()).sum()
}

pub fn sieve(size: usize) -> f64 {
    let mut composite = vec![false; size + 1];
    let mut primes = 0;
    for n in 2..=size {
        if composite[n] {
            continue;
        }
        primes += 1;
        let mut multiple = n * n;
        while multiple <= size {
            composite[multiple] = true;
            multiple += n;
        }
    }
    f64::from(primes)
}

pub fn spectral_norm(size: usize) -> f64 {
    fn times(vector: &[f64], entry: impl Fn(i64, i64) -> f64) -> Vec<f64> {
        let row = |i| (0..).zip(vector).map(|(j, x)| entry(i, j) * x).sum();
        (0..vector.len() as i64).map(row).collect()
    }
    let entry = |i: i64, j: i64| 1.0 / ((i + j) * (i + j + 1) / 2 + i + 1) as f64;
    let times_both = |vector: &[f64]| times(&times(vector, entry), |i, j| entry(j, i));
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>();
    let mut u = vec![1.0; size];
    let mut v = Vec::new();
    for _ in 0..10 {
        v = times_both(&u);
        u = times_both(&v);
    }
    (dot(&u, &v) / dot(&v, &v)).sqrt()
}

pub fn mandelbrot(size: usize) -> f64 {
    let mut total = 0;
    let place = |index: usize| 2.0 * index as f64 / size as f64;
    for cy in (0..size).map(|row| place(row) - 1.0) {
        for cx in (0..size).map(|column| place(column) - 1.5) {
            let mut x = 0.0;
            let mut y = 0.0;
            for _ in 0..100 {
                if x * x + y * y > 4.0 {
                    break;
                }
                (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
                total += 1;
            }
        }
    }
    f64::from(total)
}

pub fn quicksort(size: usize) -> f64 {
    fn sort(items: &mut [i64], low: isize, high: isize) {
        if low >= high {
            return;
        }
        let pivot = items[(low + high) as usize / 2];
        let mut left = low;
        let mut right = high;
        while left <= right {
            while items[left as usize] < pivot {
                left += 1;
            }
            while items[right as usize] > pivot {
                right -= 1;
            }
            if left <= right {
                items.swap(left as usize, right as usize);
                left += 1;
                right -= 1;
            }
        }
        sort(items, low, right);
        sort(items, left, high);
    }
    let mut seed = 1;
    let mut items: Vec<_> = (0..size).map(|_| next_seed(&mut seed)).collect();
    sort(&mut items, 0, size as isize - 1);
    items.iter().fold(0, |digest, item| (digest * 31 + item) % 1_000_003) as f64
}
