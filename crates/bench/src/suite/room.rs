//! The memory and the disk that are free now.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sheaf_core::memory::usable_gpu_bytes;

use super::Machine;

pub struct Room {
    /// The least that the machine and the process's control groups leave.
    pub ram_bytes: u64,
    /// Of the card, less a worker's reserve.
    pub gpu_bytes: Option<u64>,
    /// In `folder`.
    pub disk_bytes: u64,
    /// Where collections keep their rows.
    pub folder: PathBuf,
}

impl Room {
    pub fn of(machine: &Machine) -> Result<Self> {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let in_groups = left_in_groups(Path::new("/sys/fs/cgroup"), &groups);
        let free = machine.gpu.as_ref().map(|gpu| gpu.free_bytes());
        let folder = env::temp_dir();
        let disk = rustix::fs::statvfs(&folder);
        let disk = disk.with_context(|| format!("cannot use {} (TMPDIR)", folder.display()))?;
        Ok(Self {
            ram_bytes: in_groups.unwrap_or(u64::MAX).min(system.available_memory()),
            gpu_bytes: free.transpose()?.map(|it| usable_gpu_bytes(it, 0, None)),
            disk_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
            folder,
        })
    }
}

/// The least that any of `groups`, as `/proc/self/cgroup` lists them, or any above them has left.
///
/// `sysinfo` reads only the topmost, which misses a systemd unit's limit or a batch job's.
fn left_in_groups(root: &Path, groups: &str) -> Option<u64> {
    let left_in_line = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, limit, kept) = match controllers {
            "" => ("", "memory.max", ["anon", "shmem"]),
            _ if controllers.split(',').any(|it| it == "memory") => (
                "memory",
                "memory.limit_in_bytes",
                ["total_rss", "total_shmem"],
            ),
            _ => return None,
        };
        let left_in = |group: &Path| {
            let read = |name| fs::read_to_string(root.join(mount).join(group).join(name)).ok();
            let limit: u64 = read(limit)?.trim().parse().ok()?;
            // The rest of what a group uses is the page cache, which gives way.
            let figures = read("memory.stat").unwrap_or_default();
            let figures = figures.lines().filter_map(|line| line.split_once(' '));
            let used = figures.filter(|(name, _)| kept.contains(name));
            Some(limit.saturating_sub(used.filter_map(|it| it.1.parse::<u64>().ok()).sum()))
        };
        let own = Path::new(path.trim_start_matches('/'));
        own.ancestors().filter_map(left_in).min()
    };
    groups.lines().filter_map(left_in_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts_wherever_it_is_and_its_page_cache_does_not() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("slice/memory.max", "1000\n"),
            ("slice/memory.stat", "anon 100\nfile 700\nshmem 50\n"),
            ("slice/unit/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "600\n"),
            ("memory/memory.stat", "total_cache 300\ntotal_rss 200\n"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let left = |groups| left_in_groups(root.path(), groups);
        assert_eq!(left("0::/slice/unit\n"), Some(850));
        // A container sees the host's name for its group, and has the group itself at the top.
        assert_eq!(left("4:memory:/docker/abc\n0::/\n"), Some(400));
        assert_eq!(left("3:cpuset:/slice\n0::/\n"), None);
    }
}
