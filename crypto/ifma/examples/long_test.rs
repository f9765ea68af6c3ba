//! A million random cases against AWS-LC, and RFC 7748's million iterations. Takes a few minutes.

#[path = "../tests/common/aws_lc.rs"]
mod aws_lc;
#[path = "../tests/common/random_cases.rs"]
mod random_cases;

use pqlab_ifma::Backend;

fn main() -> Result<(), &'static str> {
    let backend = Backend::avx512().ok_or("this CPU has no AVX-512 IFMA")?;
    assert_eq!(
        hex::encode(random_cases::iterate_x25519(backend, 1_000_000)),
        "7c3911e0ab2586fd864497297e575e6f3bc601c0883c30df5f4dd2d24f665424"
    );
    println!("1000000 iterations of X25519 match RFC 7748");
    for batch_number in 1..=10 {
        random_cases::compare_with_aws_lc(backend, 100 + batch_number, 100_000);
        println!("{batch_number}00000 random cases agree with AWS-LC");
    }
    Ok(())
}
