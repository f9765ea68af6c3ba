//! Errors from creating or running a link.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot create network namespaces: {0}; `pqlab doctor` gives the fix")]
    NoNamespaces(io::Error),
    #[error(
        "this kernel has no netem: load it with `sudo modprobe sch_netem`, or use `--link userspace`"
    )]
    NoNetem,
    #[error("{message}")]
    Parameter { key: &'static str, message: String },
    #[error("`{program}` failed: {output}")]
    Command { program: String, output: String },
    #[error("cannot {action}: {source}")]
    System { action: String, source: io::Error },
}

impl Error {
    /// The failure of `program`, with its standard error on one line.
    pub(crate) fn from_stderr(program: &str, stderr: &str) -> Error {
        Error::Command { program: program.into(), output: stderr.trim().replace('\n', "; ") }
    }
}

/// Adds the attempted action to the error of a system call.
pub(crate) trait Context<T> {
    fn context(self, action: &str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &str) -> Result<T, Error> {
        self.map_err(|source| Error::System { action: action.into(), source: source.into() })
    }
}
