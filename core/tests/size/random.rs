//! A seeded generator, so that each size is the same on every run.

pub struct Random(pub u64);

impl Random {
    /// Uniform from 0 up to 1, by SplitMix64.
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn below(&mut self, limit: i64) -> i64 {
        (self.unit() * limit as f64) as i64
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.unit() < share
    }

    /// Nearly normal, with mean 0, and rounded.
    pub fn normal(&mut self, deviation: f64) -> i64 {
        (((0..12).map(|_| self.unit()).sum::<f64>() - 6.0) * deviation).round() as i64
    }
}
