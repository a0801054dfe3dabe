//! The `harmonyrun` command: arguments, config, terminal output and wiring.

mod arguments;
mod commands;
mod error;
mod interrupt;
mod replay_checks;
mod settings;
mod sinks;
mod terminal;

use std::process::ExitCode;

/// Indexing allocates a great deal from several threads, and the system allocators are slow at that.
#[global_allocator]
static ALLOCATOR: query::CappedAllocator<mimalloc::MiMalloc> = query::CappedAllocator(mimalloc::MiMalloc);

/// SQL planning and layouts recurse deeply, and Windows gives the main thread only 1 MiB.
const STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    query::run_worker_if_requested();
    #[cfg(windows)]
    stop_pipe_inheritance();
    error::record_panics();
    let run = || {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
        let runtime = runtime.expect("the system can start threads");
        let result = arguments::parse().and_then(|command| runtime.block_on(command.run()));
        // Indexing may still be under way, and is safe to abandon. The runtime is leaked because
        // shutting it down without waiting detaches threads as they end, which can crash glibc.
        std::mem::forget(runtime);
        result.unwrap_or_else(error::CliError::report)
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
    let exit = thread.expect("the system can start threads").join().unwrap_or(error::Exit::Bug);
    exit.account_for_faults().into()
}

/// Windows hands every inheritable handle to a child, so an hdc server that we start would hold
/// our output open for as long as it lives.
#[cfg(windows)]
fn stop_pipe_inheritance() {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    for handle in [std::io::stdout().as_raw_handle(), std::io::stderr().as_raw_handle()] {
        // SAFETY: the call changes one flag, and only fails on a bad handle.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}
