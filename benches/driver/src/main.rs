//! Runs each workload for gonet and its peers, in interleaved rounds, and reports the ratios.

mod contender;
mod files;
mod load;
mod machine;
mod options;
mod outcome;
mod process;
mod report;
mod trial;
mod workload;

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::options::Options;
use crate::outcome::Line;
use crate::trial::Bench;
use crate::workload::Workload;

/// The folder of the benchmark's workspace.
fn workspace() -> &'static Path {
    let driver = Path::new(env!("CARGO_MANIFEST_DIR"));
    driver.parent().expect("the driver is in the workspace")
}

fn main() -> Result<()> {
    let options = Options::parse();
    let workloads = Workload::select(&options)?;
    if options.list {
        workloads.iter().for_each(report::list);
        return Ok(());
    }

    let workloads = Workload::runnable(workloads, &options)?;
    let bench = Bench::prepare(&options, &workloads)?;
    if options.build {
        return Ok(());
    }
    let setting = machine::describe(&options)?;
    println!("{setting}");
    let mut lines = Vec::new();
    for workload in &workloads {
        let trials = bench.run_rounds(workload);
        for row in &workload.rows {
            let line = Line::new(workload, row, &trials);
            report::print(&line);
            lines.push(line);
        }
    }
    println!("\n{}", report::tally(&lines));

    let complete = lines.iter().all(Line::is_complete);
    ensure!(
        complete,
        "some programs failed, so the results are incomplete"
    );
    if options.publish {
        report::publish(&workspace().join("../docs"), &setting, &lines)?;
    }
    Ok(())
}
