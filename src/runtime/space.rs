//! Running out of room: on disk, and in memory.

use std::io::{self, ErrorKind};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Whether a write failed for want of space (ENOSPC, EDQUOT, EFBIG), and so may work later.
pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

/// Makes a write past `ulimit -f` fail with EFBIG, where SIGXFSZ would end the process.
pub fn ignore_file_size_signal() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// The smaller of the machine's memory and the limit of this process's cgroup.
pub fn memory_limit_bytes() -> io::Result<u64> {
    let (mut system, own) = (System::new().map_err(io::Error::other)?, sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let cgroups = [system.cgroup_limits(), system.process(own).and_then(|process| process.cgroup_limits())];
    Ok(cgroups.into_iter().flatten().map(|limits| limits.total_memory).fold(system.total_memory(), u64::min))
}
