//! OpenSSL, loaded at run time so that the project builds without it, on memory BIOs.

#![allow(non_snake_case, reason = "the C functions keep their names")]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail, ensure};

use super::{Endpoint, Library};
use crate::rounds::CHUNK_SIZE_BYTES;
use crate::variant::Variant;

type OpaquePointer = *mut c_void;

// From ssl.h, tls1.h and bio.h.
const SSL_CTRL_SET_SESS_CACHE_MODE: c_int = 44;
const SSL_CTRL_SET_TLSEXT_HOSTNAME: c_int = 55;
const SSL_CTRL_SET_GROUPS_LIST: c_int = 92;
const SSL_CTRL_SET_MIN_PROTO_VERSION: c_int = 123;
const SSL_ERROR_WANT_READ: c_int = 2;
const SSL_FILETYPE_PEM: c_int = 1;
const SSL_VERIFY_PEER: c_int = 1;
const TLS1_3_VERSION: c_long = 0x0304;
const BIO_CTRL_PENDING: c_int = 10;
const MIN_OPENSSL_VERSION: c_ulong = 0x3050_0000;

macro_rules! declare_functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct OpenSsl {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        impl OpenSsl {
            /// `library` must be OpenSSL's libssl, whose headers give these signatures.
            unsafe fn bind_symbols(library: libloading::Library) -> Result<Self> {
                // SAFETY: by this function's contract; the pointers are kept with their library.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library }) }
            }
        }
    };
}

declare_functions! {
    OpenSSL_version(c_int) -> *const c_char;
    OpenSSL_version_num() -> c_ulong;
    ERR_clear_error();
    ERR_get_error() -> c_ulong;
    ERR_error_string(c_ulong, *mut c_char) -> *const c_char;
    BIO_s_mem() -> OpaquePointer;
    BIO_new(OpaquePointer) -> OpaquePointer;
    BIO_write(OpaquePointer, *const u8, c_int) -> c_int;
    BIO_ctrl(OpaquePointer, c_int, c_long, *mut c_void) -> c_long;
    BIO_read(OpaquePointer, *mut u8, c_int) -> c_int;
    TLS_method() -> OpaquePointer;
    SSL_CTX_new(OpaquePointer) -> OpaquePointer;
    SSL_CTX_free(OpaquePointer);
    SSL_CTX_ctrl(OpaquePointer, c_int, c_long, *const c_char) -> c_long;
    SSL_CTX_set_ciphersuites(OpaquePointer, *const c_char) -> c_int;
    SSL_CTX_set_num_tickets(OpaquePointer, usize) -> c_int;
    SSL_CTX_set_verify(OpaquePointer, c_int, *const c_void);
    SSL_CTX_load_verify_file(OpaquePointer, *const c_char) -> c_int;
    SSL_CTX_use_certificate_chain_file(OpaquePointer, *const c_char) -> c_int;
    SSL_CTX_use_PrivateKey_file(OpaquePointer, *const c_char, c_int) -> c_int;
    SSL_new(OpaquePointer) -> OpaquePointer;
    SSL_free(OpaquePointer);
    SSL_ctrl(OpaquePointer, c_int, c_long, *const c_char) -> c_long;
    SSL_set1_host(OpaquePointer, *const c_char) -> c_int;
    SSL_set_bio(OpaquePointer, OpaquePointer, OpaquePointer);
    SSL_set_connect_state(OpaquePointer);
    SSL_set_accept_state(OpaquePointer);
    SSL_do_handshake(OpaquePointer) -> c_int;
    SSL_read(OpaquePointer, *mut u8, c_int) -> c_int;
    SSL_write(OpaquePointer, *const u8, c_int) -> c_int;
    SSL_get_error(OpaquePointer, c_int) -> c_int;
    SSL_is_init_finished(OpaquePointer) -> c_int;
    SSL_session_reused(OpaquePointer) -> c_int;
}

thread_local! {
    static PLAINTEXT_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK_SIZE_BYTES]);
}

impl OpenSsl {
    /// It stays loaded, since it registers a handler for the process's exit.
    pub fn load_library(install_prefix: &Path) -> Result<&'static Self> {
        let library_path = install_prefix.join("lib/libssl.so");
        // SAFETY: the user names an OpenSSL, and these functions are the same from 3.0 on.
        let load_result = unsafe {
            libloading::Library::new(&library_path)
                .map_err(Into::into)
                .and_then(|library| Self::bind_symbols(library))
        };
        let openssl = load_result.with_context(|| {
            format!("no OpenSSL at {}: run `make peers`, or give --openssl", library_path.display())
        })?;
        // SAFETY: it takes no arguments.
        let version_number = unsafe { (openssl.OpenSSL_version_num)() };
        ensure!(
            version_number >= MIN_OPENSSL_VERSION,
            "{} has no ML-KEM: 3.5 or later is needed",
            openssl.version()
        );
        Ok(Box::leak(Box::new(openssl)))
    }

    pub fn version(&self) -> String {
        // SAFETY: it returns a static string.
        unsafe { CStr::from_ptr((self.OpenSSL_version)(0)) }.to_string_lossy().into_owned()
    }

    pub fn create_contexts(&'static self, variant: &Variant) -> Result<SslContexts> {
        let [ca_path, chain_path, key_path] =
            variant.get_pem_paths().map(|path| CString::new(path.as_os_str().as_bytes()));
        let (group_name, cipher_name) =
            (CString::new(variant.group.name)?, CString::new(variant.cipher.aliases[0])?);
        // SAFETY: the contexts are checked before use, and the strings outlive the calls.
        unsafe {
            let [client_context, server_context] =
                [(); 2].map(|()| (self.SSL_CTX_new)((self.TLS_method)()));
            let contexts = SslContexts {
                api: self,
                client_context,
                server_context,
                host: CString::new(variant.host)?,
            };
            for context in [client_context, server_context] {
                self.check_condition(!context.is_null())?;
                self.check_status((self.SSL_CTX_ctrl)(
                    context,
                    SSL_CTRL_SET_MIN_PROTO_VERSION,
                    TLS1_3_VERSION,
                    null(),
                ))?;
                self.check_status((self.SSL_CTX_ctrl)(
                    context,
                    SSL_CTRL_SET_GROUPS_LIST,
                    0,
                    group_name.as_ptr(),
                ))?;
                self.check_status((self.SSL_CTX_set_ciphersuites)(context, cipher_name.as_ptr()))?;
                (self.SSL_CTX_ctrl)(context, SSL_CTRL_SET_SESS_CACHE_MODE, 0, null());
            }
            (self.SSL_CTX_set_verify)(client_context, SSL_VERIFY_PEER, null());
            self.check_status((self.SSL_CTX_load_verify_file)(client_context, ca_path?.as_ptr()))?;
            self.check_status((self.SSL_CTX_set_num_tickets)(server_context, 0))?;
            self.check_status((self.SSL_CTX_use_certificate_chain_file)(
                server_context,
                chain_path?.as_ptr(),
            ))?;
            self.check_status((self.SSL_CTX_use_PrivateKey_file)(
                server_context,
                key_path?.as_ptr(),
                SSL_FILETYPE_PEM,
            ))?;
            Ok(contexts)
        }
    }

    /// For the calls that return 1 on success.
    fn check_status(&self, status: impl Into<c_long>) -> Result<()> {
        self.check_condition(status.into() == 1)
    }

    fn check_condition(&self, condition: bool) -> Result<()> {
        if condition {
            return Ok(());
        }
        // SAFETY: given no buffer, it returns a static one, and only this thread calls it.
        let error_message =
            unsafe { CStr::from_ptr((self.ERR_error_string)((self.ERR_get_error)(), null_mut())) };
        let error_message = error_message.to_string_lossy().into_owned();
        // SAFETY: it takes no arguments. An error left in the queue would fail the next call.
        unsafe { (self.ERR_clear_error)() };
        bail!("OpenSSL: {error_message}")
    }
}

pub struct SslContexts {
    api: &'static OpenSsl,
    client_context: OpaquePointer,
    server_context: OpaquePointer,
    host: CString,
}

impl Library for SslContexts {
    type Endpoint = Ssl;

    fn create_client(&self) -> Result<Ssl> {
        let (api, client) = (self.api, Ssl::new(self.api, self.client_context)?);
        // SAFETY: the connection is live, and both calls copy the name.
        unsafe {
            (api.SSL_set_connect_state)(client.ssl);
            api.check_status((api.SSL_ctrl)(
                client.ssl,
                SSL_CTRL_SET_TLSEXT_HOSTNAME,
                0,
                self.host.as_ptr(),
            ))?;
            api.check_status((api.SSL_set1_host)(client.ssl, self.host.as_ptr()))?;
        }
        Ok(client)
    }

    fn create_server(&self) -> Result<Ssl> {
        let server = Ssl::new(self.api, self.server_context)?;
        // SAFETY: the connection is live.
        unsafe { (self.api.SSL_set_accept_state)(server.ssl) };
        Ok(server)
    }
}

impl Drop for SslContexts {
    fn drop(&mut self) {
        for context in [self.client_context, self.server_context] {
            // SAFETY: it is owned or null, and connections hold references of their own.
            unsafe { (self.api.SSL_CTX_free)(context) };
        }
    }
}

/// A live connection, which owns its two BIOs.
pub struct Ssl {
    api: &'static OpenSsl,
    ssl: OpaquePointer,
    read_bio: OpaquePointer,
    write_bio: OpaquePointer,
}

impl Ssl {
    fn new(api: &'static OpenSsl, context: OpaquePointer) -> Result<Self> {
        // SAFETY: the context is live, and the results are checked before use.
        unsafe {
            let ssl = (api.SSL_new)(context);
            let [read_bio, write_bio] = [(); 2].map(|()| (api.BIO_new)((api.BIO_s_mem)()));
            api.check_condition(![ssl, read_bio, write_bio].contains(&null_mut()))?;
            (api.SSL_set_bio)(ssl, read_bio, write_bio);
            Ok(Self { api, ssl, read_bio, write_bio })
        }
    }
}

impl Endpoint for Ssl {
    fn read(&mut self, wire_bytes: &[u8]) -> Result<usize> {
        let (api, mut received_len) = (self.api, 0);
        // SAFETY: the handles are live, and each buffer is given with its length.
        PLAINTEXT_BUFFER.with_borrow_mut(|plaintext| unsafe {
            (api.BIO_write)(self.read_bio, wire_bytes.as_ptr(), wire_bytes.len() as c_int);
            loop {
                let status = match self.has_completed_full_handshake() {
                    true => {
                        (api.SSL_read)(self.ssl, plaintext.as_mut_ptr(), CHUNK_SIZE_BYTES as c_int)
                    }
                    false => match (api.SSL_do_handshake)(self.ssl) {
                        1 => return Ok(0),
                        status => status,
                    },
                };
                if status <= 0 {
                    return api
                        .check_condition(
                            (api.SSL_get_error)(self.ssl, status) == SSL_ERROR_WANT_READ,
                        )
                        .map(|()| received_len);
                }
                received_len += status as usize;
            }
        })
    }

    fn write(&mut self, data: &[u8], wire_bytes: &mut Vec<u8>) -> Result<()> {
        let api = self.api;
        // SAFETY: the handles are live, and BIO_read fills as many reserved bytes as it returns.
        unsafe {
            if !data.is_empty() {
                api.check_condition(
                    (api.SSL_write)(self.ssl, data.as_ptr(), data.len() as c_int) > 0,
                )?;
            }
            let pending_len = (api.BIO_ctrl)(self.write_bio, BIO_CTRL_PENDING, 0, null_mut());
            wire_bytes.reserve(pending_len as usize);
            let read_len = (api.BIO_read)(
                self.write_bio,
                wire_bytes.spare_capacity_mut().as_mut_ptr().cast(),
                pending_len as c_int,
            );
            wire_bytes.set_len(wire_bytes.len() + read_len.max(0) as usize);
        }
        Ok(())
    }

    fn has_completed_full_handshake(&self) -> bool {
        // SAFETY: the connection is live.
        unsafe {
            (self.api.SSL_is_init_finished)(self.ssl) == 1
                && (self.api.SSL_session_reused)(self.ssl) == 0
        }
    }
}

impl Drop for Ssl {
    fn drop(&mut self) {
        // SAFETY: the connection is owned, and is not used again.
        unsafe { (self.api.SSL_free)(self.ssl) };
    }
}
