//! Each code path executes the expected routines, and the default executes s2n-bignum's.
//!
//! Outputs are identical across paths, and timing is unreliable. So a child process overwrites a
//! routine's first instruction with an illegal one, and reports whether an operation traps.

use pqlab_crypto::{Group, Kernels, SignatureAlgorithm};

#[cfg(target_arch = "x86_64")]
const ILLEGAL_INSTRUCTION: &[u8] = &[0x0f, 0x0b];
#[cfg(target_arch = "aarch64")]
const ILLEGAL_INSTRUCTION: &[u8] = &[0; 4];
const SIGILL_EXIT_CODE: i32 = 42;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Implementation {
    C,
    Plain,
    Alt,
}

/// The addresses of an operation's C routine and of s2n-bignum's two.
macro_rules! get_addresses {
    ($($name:ident),*) => {{
        unsafe extern "C" {$(
            #[link_name = concat!("aws_lc_0_48_0_", stringify!($name))]
            fn $name();
        )*}
        [$($name as *const () as usize),*]
    }};
}

fn is_routine_called(routine_address: usize, operation: &dyn Fn()) -> bool {
    extern "C" fn handle_sigill(_signal: i32) {
        // SAFETY: a signal handler may call this.
        unsafe { libc::_exit(SIGILL_EXIT_CODE) }
    }
    let mut status = 0;
    // SAFETY: the child changes its private copy of the code, and never returns to the harness.
    unsafe {
        let page_len = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page_address = routine_address / page_len * page_len;
        let len = routine_address + ILLEGAL_INSTRUCTION.len() - page_address;
        let child_pid = libc::fork();
        if child_pid == 0 {
            libc::signal(libc::SIGILL, handle_sigill as *const () as usize);
            libc::mprotect(page_address as _, len, libc::PROT_READ | libc::PROT_WRITE);
            (routine_address as *mut u8)
                .copy_from(ILLEGAL_INSTRUCTION.as_ptr(), ILLEGAL_INSTRUCTION.len());
            libc::mprotect(page_address as _, len, libc::PROT_READ | libc::PROT_EXEC);
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(operation));
            libc::_exit(result.is_err().into());
        }
        assert_eq!(libc::waitpid(child_pid, &mut status, 0), child_pid);
    }
    assert!(
        libc::WIFEXITED(status) && matches!(libc::WEXITSTATUS(status), 0 | SIGILL_EXIT_CODE),
        "the child failed: {status:#x}"
    );
    libc::WEXITSTATUS(status) == SIGILL_EXIT_CODE
}

fn assert_implementation(kernels: Kernels, name: &str, routines: [usize; 3], operation: &dyn Fn()) {
    let implementations =
        [Implementation::C, Implementation::Plain, Implementation::Alt].into_iter().zip(routines);
    let called_implementations: Vec<Implementation> = implementations
        .filter(|(_, routine_address)| is_routine_called(*routine_address, operation))
        .map(|(implementation, _)| implementation)
        .collect();
    let is_expected = match kernels {
        Kernels::AwsLc | Kernels::Liboqs | Kernels::RustCrypto
            if Kernels::S2nBignumMulx.is_available() =>
        {
            called_implementations == [Implementation::Plain]
        }
        Kernels::AwsLc | Kernels::Liboqs | Kernels::RustCrypto => {
            called_implementations == [Implementation::Plain]
                || called_implementations == [Implementation::Alt]
        }
        Kernels::Portable => called_implementations == [Implementation::C],
        Kernels::S2nBignumMulx | Kernels::S2nBignumSlowMultiplier => {
            called_implementations == [Implementation::Plain]
        }
        Kernels::S2nBignumNoMulx | Kernels::S2nBignumFastMultiplier => {
            called_implementations == [Implementation::Alt]
        }
        Kernels::Ifma => called_implementations.is_empty(),
    };
    assert!(is_expected, "{name} on {kernels} ran {called_implementations:?}");
}

#[test]
fn each_code_path_calls_its_routines_and_the_default_calls_s2n_bignum() {
    let group = Group::from_name("X25519").unwrap();
    let ed25519 = SignatureAlgorithm::from_name("ed25519").unwrap();
    for kernels in Kernels::list_available() {
        let generate_share = || group.start_with_x25519_key(kernels, [1; 32]);
        let key = ed25519.generate(kernels);
        let signature = key.sign(b"message");

        let keygen_routines = get_addresses!(
            x25519_public_from_private_nohw,
            curve25519_x25519base_byte,
            curve25519_x25519base_byte_alt
        );
        assert_implementation(kernels, "keygen", keygen_routines, &|| drop(generate_share()));
        let derive_routines = get_addresses!(
            x25519_scalar_mult_generic_nohw,
            curve25519_x25519_byte,
            curve25519_x25519_byte_alt
        );
        assert_implementation(kernels, "derive", derive_routines, &|| {
            drop(generate_share().finish(&[9; 32]))
        });
        assert_implementation(kernels, "respond", derive_routines, &|| {
            drop(group.respond(kernels, &[9; 32]))
        });
        let sign_routines = get_addresses!(
            ed25519_sign_nohw,
            edwards25519_scalarmulbase,
            edwards25519_scalarmulbase_alt
        );
        assert_implementation(kernels, "sign", sign_routines, &|| drop(key.sign(b"message")));
        let verify_routines = get_addresses!(
            ed25519_verify_nohw,
            edwards25519_scalarmuldouble,
            edwards25519_scalarmuldouble_alt
        );
        assert_implementation(kernels, "verify", verify_routines, &|| {
            assert!(ed25519.verify(kernels, key.public_key(), b"message", &signature))
        });
    }
}
