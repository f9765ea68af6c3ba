//! Steps through the compiled kernels one instruction at a time, and checks that the instructions
//! and the addresses that they touch are independent of the secret.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::arch::asm;
use std::cell::RefCell;
use std::hint::black_box;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Register};
use pqlab_ifma::Backend;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

type Secret = [u8; 32];
type Registers = [libc::greg_t; 23];

thread_local! {
    static REGISTER_SNAPSHOTS: RefCell<Vec<Registers>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn record_step(_: i32, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the kernel passes the interrupted context.
    let registers = unsafe { (*context).uc_mcontext.gregs };
    REGISTER_SNAPSHOTS.with_borrow_mut(|steps| steps.push(registers));
}

fn toggle_trap_flag() {
    // SAFETY: the stack is left as it was, and the traps are handled.
    unsafe { asm!("pushfq", "xor qword ptr [rsp], 0x100", "popfq") };
}

/// The address of each instruction, followed by those of the memory that it uses.
#[inline(never)]
fn trace_addresses(operation: &dyn Fn(&Secret), secret: Secret) -> Vec<u64> {
    // The traced code does not allocate, so the handler may.
    // SAFETY: the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = record_step as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        assert_eq!(libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut()), 0);
    }
    let stack_copy = black_box(secret);
    toggle_trap_flag();
    operation(black_box(&stack_copy));
    toggle_trap_flag();

    let mut factory = InstructionInfoFactory::new();
    let mut addresses = Vec::new();
    for registers in REGISTER_SNAPSHOTS.take() {
        let ip = registers[libc::REG_RIP as usize] as u64;
        // SAFETY: this is mapped code, and the decoder stops at the end of the instruction.
        let code = unsafe { std::slice::from_raw_parts(ip as *const u8, 15) };
        let instruction = Decoder::with_ip(64, code, ip, DecoderOptions::NONE).decode();
        addresses.push(ip);
        for memory in factory.info(&instruction).used_memory() {
            let address =
                memory.virtual_address(0, |register, _, _| read_register(&registers, register));
            addresses.push(address.expect("a gather or scatter, whose addresses are not recorded"));
        }
    }
    addresses
}

fn read_register(registers: &Registers, register: Register) -> Option<u64> {
    use libc::*;
    let register_indices = [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    if register.is_segment_register() {
        return Some(0);
    }
    register.is_gpr64().then(|| registers[register_indices[register.number()] as usize] as u64)
}

fn depends_on_secret(operation: &dyn Fn(&Secret)) -> bool {
    let secrets = [[0; 32], Pcg64::seed_from_u64(1).random()];
    // Lazy initialisation happens outside the trace.
    operation(&secrets[0]);
    let mut traces = Vec::new();
    for secret in black_box(&secrets[..]) {
        traces.push(trace_addresses(operation, *secret));
    }
    traces.iter().any(|trace| *trace != traces[0])
}

#[test]
fn no_branch_or_address_depends_on_a_secret() {
    // Controls, which show that the check detects a dependency.
    let table = [0_u8; 256];
    assert!(depends_on_secret(&|secret| _ = black_box(black_box(&table)[usize::from(secret[0])])));
    assert!(depends_on_secret(&|secret| (0..secret[0]).for_each(|i| _ = black_box(i))));
    assert!(!depends_on_secret(&|secret| _ = black_box(secret[0] ^ secret[1])));

    if let Some(ifma) = Backend::avx512() {
        let peer_key = ifma.x25519_public_key(&[1; 32]);
        assert!(!depends_on_secret(&|secret| _ = black_box(ifma.x25519_public_key(secret))));
        assert!(!depends_on_secret(&|secret| _ = black_box(ifma.x25519_derive(secret, &peer_key))));
        assert!(
            !depends_on_secret(&|secret| _ = black_box(ifma.x25519_respond(secret, &peer_key)))
        );
        assert!(!depends_on_secret(&|seed| _ = black_box(ifma.ed25519_expand(seed).sign(b"text"))));
    }
}
