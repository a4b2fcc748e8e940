//! The `hosts` line of `nsswitch.conf`.

use super::watched::ConfigFile;

/// Where hosts are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    FilesThenDns,
    DnsThenFiles,
    FilesOnly,
    DnsOnly,
}

impl ConfigFile for Order {
    fn parse(text: &str) -> Self {
        let lists = text.lines().filter_map(|line| {
            let (database, list) = line.split('#').next()?.split_once(':')?;
            (database.trim() == "hosts").then_some(list)
        });
        // What is in brackets, as in `[NOTFOUND=return]`, qualifies a service.
        let outside_brackets = lists.flat_map(|list| list.split(['[', ']']).step_by(2));
        let services: Vec<_> = outside_brackets.flat_map(str::split_whitespace).collect();

        let position = |wanted| services.iter().position(|&service| service == wanted);
        // Where `dns` is not listed, a service such as systemd's `resolve` stands for it.
        let other = || services.iter().position(|&service| service != "files");
        match (position("files"), position("dns").or_else(other)) {
            (Some(files), Some(dns)) if dns < files => Self::DnsThenFiles,
            (Some(_), None) => Self::FilesOnly,
            (None, Some(_)) => Self::DnsOnly,
            _ => Self::FilesThenDns,
        }
    }
}
