// A normal sampler, wrapped for the workbench. Put your own in its place, and then run:
//
//     rustc -O example.rs -o sampler
//     workbench audit normal --exec ./sampler --dtype float64
//     workbench check --exec ./sampler --parameter loc=3 --law 'norm(3, 1)'

mod workbench;

// This is Box and Muller's method. A uniform can be 0, so the logarithm is taken of 1 minus it.
fn normal(rng: &mut workbench::Rng) -> f64 {
    let radius = (-2.0 * (1.0 - rng.next_f64()).ln()).sqrt();
    radius * (std::f64::consts::TAU * rng.next_f64()).cos()
}

// A witness in a report calls the function by this name.
fn sampler(call: &mut workbench::Call) -> Vec<f64> {
    let (loc, scale) = (call.number("loc"), call.number("scale"));
    call.draws(|rng| loc + scale * normal(rng))
}

fn main() {
    workbench::serve("rng, loc=0, scale=1, size", sampler);
}
