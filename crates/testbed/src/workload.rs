//! The flavors and workloads by which a NodePool's purchases are judged, and the bound on their cost.

use itertools::Itertools;

#[derive(Clone, Copy, Debug)]
pub struct Flavor {
    pub cpus: u64,
    pub gib: u64,
    pub gpus: u64,
}

const fn flavor(cpus: u64, gib: u64, gpus: u64) -> Flavor {
    Flavor { cpus, gib, gpus }
}

impl Flavor {
    pub const ALL: [Self; 9] = [
        flavor(2, 8, 0),
        flavor(4, 4, 0),
        flavor(4, 8, 0),
        flavor(4, 16, 0),
        flavor(4, 32, 0),
        flavor(16, 32, 0),
        flavor(16, 64, 0),
        flavor(16, 128, 0),
        flavor(8, 32, 1),
    ];
    pub const USABLE_MEMORY_PERCENT: u64 = 90;

    pub fn named(name: &str) -> Self {
        let found = Self::ALL.into_iter().find(|it| it.name() == name);
        found.expect("a flavor of the benchmark")
    }

    /// Such as `4x16`, or `8x32g1` with a GPU.
    pub fn name(self) -> String {
        match self.gpus {
            0 => format!("{}x{}", self.cpus, self.gib),
            gpus => format!("{}x{}g{gpus}", self.cpus, self.gib),
        }
    }

    /// A NodePool's default.
    pub fn cost(self) -> f64 {
        self.cpus as f64 + self.gib as f64 / 4.0 + 100.0 * self.gpus as f64
    }

    /// Cores, GiB and GPUs.
    pub fn allocatable(self) -> [f64; 3] {
        let gib = (self.gib * Self::USABLE_MEMORY_PERCENT) as f64 / 100.0;
        [self.cpus as f64, gib, self.gpus as f64]
    }
}

/// A Deployment, and what each of its pods requests.
#[derive(Clone, Copy, Debug)]
pub struct App {
    pub replicas: usize,
    pub cpus: f64,
    pub gib: f64,
    pub gpus: u64,
}

impl App {
    pub const fn new(replicas: usize, cpus: f64, gib: f64) -> Self {
        Self {
            replicas,
            cpus,
            gib,
            gpus: 0,
        }
    }
}

pub struct Workload {
    pub name: &'static str,
    pub apps: &'static [App],
    /// Each Deployment is spread over three zones, with a skew of one.
    pub is_spread: bool,
}

impl Workload {
    pub const ALL: [Self; 5] = [
        Self {
            name: "uniform",
            apps: &[App::new(240, 0.5, 1.0)],
            is_spread: false,
        },
        Self {
            name: "mixed",
            apps: &[
                App::new(100, 0.25, 0.5),
                App::new(60, 0.5, 2.0),
                App::new(40, 1.0, 2.0),
                App::new(24, 2.0, 4.0),
                App::new(10, 3.0, 12.0),
                App::new(6, 6.0, 8.0),
            ],
            is_spread: false,
        },
        Self {
            name: "memory",
            apps: &[
                App::new(120, 0.25, 2.0),
                App::new(60, 0.5, 4.0),
                App::new(20, 1.0, 12.0),
            ],
            is_spread: false,
        },
        Self {
            name: "spread",
            apps: &[
                App::new(120, 0.5, 1.0),
                App::new(60, 1.0, 4.0),
                App::new(30, 2.0, 4.0),
            ],
            is_spread: true,
        },
        Self {
            name: "gpus",
            apps: &[
                App::new(120, 0.5, 2.0),
                App::new(70, 1.0, 2.0),
                App {
                    gpus: 1,
                    ..App::new(10, 4.0, 16.0)
                },
            ],
            is_spread: false,
        },
    ];
}

/// The linear-programming bound: the cost of the cheapest fractions of Nodes that together have
/// these cores, GiB and GPUs allocatable.
///
/// An optimum lies at a vertex, where three flavors or surpluses meet the three needs exactly.
pub fn least_cost(need: [f64; 3]) -> f64 {
    let flavors = Flavor::ALL.map(|it| (it.allocatable(), it.cost()));
    let surpluses = [[-1.0, 0.0, 0.0], [0.0, -1.0, 0.0], [0.0, 0.0, -1.0]].map(|it| (it, 0.0));
    let columns = flavors.into_iter().chain(surpluses);
    let costs = columns.combinations(3).filter_map(|basis| {
        let matrix = [0, 1, 2].map(|it| basis[it].0);
        let whole = determinant(matrix);
        let counts = [0, 1, 2].map(|index| {
            let mut replaced = matrix;
            replaced[index] = need;
            determinant(replaced) / whole
        });
        let is_vertex = whole.abs() > 1e-6 && counts.iter().all(|&it| it >= -1e-9);
        is_vertex.then(|| {
            counts
                .iter()
                .zip(basis)
                .map(|(count, (_, cost))| count * cost)
                .sum()
        })
    });
    costs.fold(f64::INFINITY, f64::min)
}

fn determinant([a, b, c]: [[f64; 3]; 3]) -> f64 {
    a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
}

#[test]
fn the_bound_mixes_flavors_and_may_leave_a_surplus() {
    for (need, cost) in [
        // A core is cheapest on 4x4, and a GiB on 4x32.
        ([40.0, 1.0, 0.0], 50.0),
        ([1.0, 288.0, 0.0], 120.0),
        ([8.0, 32.4, 0.0], 17.0),
        ([12.0, 1.0, 1.0], 121.0),
    ] {
        assert!((least_cost(need) - cost).abs() < 1e-6, "{need:?}");
    }
}
