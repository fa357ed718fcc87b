//! P(|x| ≤ m) for m = 0, 1, … of two discrete Gaussians, rounded, for as long as it is below one.

/// Variance 4, in units of 2⁻³¹.
#[rustfmt::skip]
pub(crate) const SMALL: [u32; 13] = [
    0x19884534, 0x4698bf38, 0x6591a4c6, 0x7625ad1d, 0x7d0eda2b, 0x7f4d3836, 0x7fde7140,
    0x7ffb09d7, 0x7fff6c7e, 0x7ffff292, 0x7fffff0b, 0x7ffffff2, 0x7fffffff,
];

/// Variance 16384/65, in units of 2⁻⁶³. One sample plus 8 times another has variance 128².
#[rustfmt::skip]
pub(crate) const WIDE: [u64; 145] = [
    0x033764625abf7a1d, 0x09a2e9b94d2cbd74, 0x1004aeb2875756aa, 0x165653ee956ebecf,
    0x1c91aaae4420f004, 0x22b0c6ee4b32fa76, 0x28ae1036b1514bf4, 0x2e8450cebfcafc55,
    0x342ec3116d25a936, 0x39a91caadb332af5, 0x3eef979571e8203b, 0x43fef8bbccac645a,
    0x48d49433a1cff0f5, 0x4d6e4f148a2d7ae9, 0x51ca9efba6ce41f4, 0x55e8875a2ad77101,
    0x59c794b86e4a0e50, 0x5d67d621180f724f, 0x60c9d4efec201394, 0x63ee8b45b9ee94e0,
    0x66d75966b87ba50e, 0x6985fa4a54f88db5, 0x6bfc77a32d38daa7, 0x6e3d1da3c71174ec,
    0x704a6ec0c54be8af, 0x722717ac20b0ca08, 0x73d5e3be8dd7960a, 0x7559b1fd00f4c7c7,
    0x76b56ae07ac8b91b, 0x77ebf6fe3e24ef42, 0x790036a680bca7ed, 0x79f4fa87d9fb10cb,
    0x7accfd5e54f0401e, 0x7b8adeae4b248429, 0x7c311e852f480d9d, 0x7cc21a3548058148,
    0x7d4009fd1a84fa58, 0x7dacff87ede8c97e, 0x7e0ae5326162c77c, 0x7e5b7dfc7a69ad06,
    0x7ea06611c7312ed1, 0x7edb13d01d7e870f, 0x7f0cd93606d9d565, 0x7f36e5a2f6c47563,
    0x7f5a47d4db47cfa0, 0x7f77f01059a1ce80, 0x7f90b262ff301859, 0x7fa548f0c338cdf2,
    0x7fb65640549ab60d, 0x7fc4677bc57ac71b, 0x7fcff69d2874af38, 0x7fd96c80937bfcfd,
    0x7fe122d6b4455d05, 0x7fe765f4ab433608, 0x7fec767f39fd4756, 0x7ff08af076f00f46,
    0x7ff3d0f82d15e6bc, 0x7ff66eb7d2131072, 0x7ff883db971b5610, 0x7ffa2a928a2dcb69,
    0x7ffb78680bc8c34d, 0x7ffc7f010d8780ec, 0x7ffd4cbfa4fd6997, 0x7ffded4f80336e92,
    0x7ffe6a1dbabb1f66, 0x7ffecabe7742d2be, 0x7fff15427d718bf7, 0x7fff4e7ef191877b,
    0x7fff7a490dbec149, 0x7fff9ba794ffeb4d, 0x7fffb4fb898be7fa, 0x7fffc82181c90a18,
    0x7fffd68ccc3c040d, 0x7fffe15d6a459277, 0x7fffe971c49bb87b, 0x7fffef74db0ee06b,
    0x7ffff3e9936d055c, 0x7ffff733b11f1712, 0x7ffff99ee842a355, 0x7ffffb646b47dc9f,
    0x7ffffcaf413d7649, 0x7ffffd9fa4a71bc7, 0x7ffffe4d9eb641a6, 0x7ffffecb08b75758,
    0x7fffff25153a72da, 0x7fffff657baf02e9, 0x7fffff935b9c6043, 0x7fffffb3e821df14,
    0x7fffffcae8cb1da9, 0x7fffffdb19e189fa, 0x7fffffe67418d719, 0x7fffffee61a4dc25,
    0x7ffffff3e55c293e, 0x7ffffff7b76f9f9b, 0x7ffffffa5a642420, 0x7ffffffc2a52b5af,
    0x7ffffffd67f1f267, 0x7ffffffe4089b36e, 0x7ffffffed3a6eba1, 0x7fffffff372de35f,
    0x7fffffff7a3ef09d, 0x7fffffffa74287cb, 0x7fffffffc55a5ac3, 0x7fffffffd9642c16,
    0x7fffffffe6ae7cbd, 0x7fffffffef761d24, 0x7ffffffff53d0e03, 0x7ffffffff90658b1,
    0x7ffffffffb7f19d7, 0x7ffffffffd1a8732, 0x7ffffffffe24fc49, 0x7ffffffffed0df02,
    0x7fffffffff3f4fc7, 0x7fffffffff85fdc3, 0x7fffffffffb30bb0, 0x7fffffffffcfa6d3,
    0x7fffffffffe1be07, 0x7fffffffffed233e, 0x7ffffffffff44987, 0x7ffffffffff8c152,
    0x7ffffffffffb8946, 0x7ffffffffffd42ad, 0x7ffffffffffe5341, 0x7ffffffffffefaea,
    0x7fffffffffff61a2, 0x7fffffffffffa050, 0x7fffffffffffc669, 0x7fffffffffffdd7a,
    0x7fffffffffffeb62, 0x7ffffffffffff3bd, 0x7ffffffffffff8bc, 0x7ffffffffffffbb6,
    0x7ffffffffffffd7b, 0x7ffffffffffffe86, 0x7fffffffffffff24, 0x7fffffffffffff80,
    0x7fffffffffffffb6, 0x7fffffffffffffd5, 0x7fffffffffffffe7, 0x7ffffffffffffff2,
    0x7ffffffffffffff8, 0x7ffffffffffffffb, 0x7ffffffffffffffd, 0x7fffffffffffffff,
    0x7fffffffffffffff,
];

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_tables_are_the_published_ones() {
        let file: Value = serde_json::from_str(include_str!("../tests/vectors.json")).unwrap();
        assert_eq!([&file["small_table"], &file["wide_table"]], [&json!(SMALL), &json!(WIDE[..])]);
    }

    #[test]
    fn each_table_has_its_variance_and_its_weight_at_zero() {
        let small = SMALL.map(|entry| f64::from(entry) / 2f64.powi(31));
        let wide = WIDE.map(|entry| entry as f64 / 2f64.powi(63));
        for (table, variance, error) in [(&small[..], 4.0, 1e-7), (&wide, 16384.0 / 65.0, 1e-11)] {
            // x² is the sum of 2m + 1 over all m below |x|.
            let terms = (0..).zip(table).map(|(m, at_most)| f64::from(2 * m + 1) * (1.0 - at_most));
            assert!((terms.sum::<f64>() - variance).abs() < error);
            let at_zero = (std::f64::consts::TAU * variance).sqrt().recip();
            assert!((table[0] - at_zero).abs() < error / 100.0);
        }
    }
}
