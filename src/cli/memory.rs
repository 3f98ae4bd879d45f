//! Sizes of memory: as `--memory` spells them, and how much there is.

use std::fs::read_to_string;
use std::path::Path;

/// Where the system does not say.
const USUAL: usize = 8 << 30;

/// Reads `512MiB`, `2G` or `1.5 GB`. `kB`, `MB`, `GB` and `TB` are powers of 1,000, and all else of 1,024.
pub fn parse(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let scale = |(letter, power): (&str, u32)| match unit.trim().to_ascii_lowercase().strip_prefix(letter)? {
        "b" => Some(1000_u64.pow(power)),
        "" | "i" | "ib" => Some(1024_u64.pow(power)),
        _ => None,
    };
    let scale = ["k", "m", "g", "t"].into_iter().zip(1..).find_map(scale);
    let bytes = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| (number * scale as f64) as usize);
    bytes.filter(|bytes| *bytes > 0).ok_or("expected a size with its unit, such as 512MiB or 4GiB")
}

/// The machine's memory, or the limit of a control group that the process is in if that is less.
pub fn available() -> usize {
    let machine = read_to_string("/proc/meminfo")
        .ok()
        .and_then(|text| text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<usize>().ok());
    let asked = || {
        let answer = std::process::Command::new("sysctl").args(["-n", "hw.memsize"]).output().ok()?;
        String::from_utf8(answer.stdout).ok()?.trim().parse().ok()
    };
    let machine = machine.map(|kib| kib << 10).or_else(|| cfg!(target_os = "macos").then(asked)?);
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    limits(Path::new("/sys/fs/cgroup"), &groups).fold(machine.unwrap_or(USUAL), usize::min)
}

/// The limits of the listed groups and of all above them, in either version of control groups.
fn limits(root: &Path, groups: &str) -> impl Iterator<Item = usize> {
    let places = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("", group, "memory.max")),
        [_, "memory", group] => Some(("memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = places.flat_map(move |(folder, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(folder).join(group).join(file))
    });
    files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_need_a_unit() {
        assert_eq!(["256MiB", "2g", "1.5 GB", "64kB"].map(parse), [256 << 20, 2 << 30, 1_500_000_000, 64_000].map(Ok));
        assert!(["256", "0GiB", "MiB", "-1G", "1 parsec"].into_iter().all(|text| parse(text).is_err()));
    }

    #[test]
    fn a_limit_above_the_own_group_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in
            [("a/b/memory.max", "max\n"), ("a/memory.max", "4096\n"), ("memory/memory.limit_in_bytes", "77\n")]
        {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), text).unwrap();
        }
        assert!(limits(root.path(), "0::/a/b\n3:cpu:/a\n4:memory:/docker/x\n").eq([4096, 77]));
    }
}
