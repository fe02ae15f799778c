//! A report as kOps' tables.

use std::{fmt, io::Write};

use tabwriter::TabWriter;

use super::Report;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Validating cluster {}", self.cluster)?;
        let groups = self.groups.iter().map(|group| {
            let bounds = group.bounds.map_or("-\t-".to_owned(), |(min, max)| format!("{min}\t{max}"));
            format!(
                "{}\t{}\t{}\t{bounds}\t{}",
                group.name,
                group.role,
                group.machine.machine_type,
                group.zones.join(",")
            )
        });
        section(f, "INSTANCE GROUPS", "NAME\tROLE\tMACHINETYPE\tMIN\tMAX\tSUBNETS", groups)?;
        let nodes = self.nodes.iter().map(|node| format!("{}\t{}\t{}", node.name, node.role.as_str(), node.status));
        section(f, "NODE STATUS", "NAME\tROLE\tREADY", nodes)?;
        let failures =
            self.failures.iter().map(|failure| format!("{}\t{}\t{failure}", failure.kind(), failure.qualified_name()));
        section(f, "VALIDATION ERRORS", "KIND\tNAME\tMESSAGE", failures)?;
        for (index, finding) in self.findings.iter().enumerate() {
            write!(f, "\n{}{finding}", if index == 0 { "CAUSES\n" } else { "" })?;
        }
        section(f, "NOT CHECKED", "KIND\tREASON", self.gaps.iter().map(|gap| format!("{}\t{}", gap.kind, gap.cause)))?;
        if self.is_healthy() {
            writeln!(f, "\nYour cluster {} is ready", self.cluster)
        } else {
            writeln!(f, "\nValidation Failed")
        }
    }
}

/// Writes nothing when there are no rows. Tabs separate the cells.
fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    header: &str,
    rows: impl ExactSizeIterator<Item = String>,
) -> fmt::Result {
    if rows.len() == 0 {
        return Ok(());
    }
    let mut table = TabWriter::new(Vec::new());
    std::iter::once(header.to_owned()).chain(rows).try_for_each(|row| writeln!(table, "{row}")).or(Err(fmt::Error))?;
    let table = table.into_inner().or(Err(fmt::Error))?;
    write!(f, "\n{title}\n{}", String::from_utf8_lossy(&table))
}
