//! A large attachment, up and down.

use std::fs::{self, File};
use std::io::{self, Read};

use anyhow::{Result, ensure};

use super::{Sizes, until_done};
use crate::client::site::Site;

/// The line is left out, as it alone would set the pace.
pub async fn attachment(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut alice, mut bob) = (site.user().await?, site.user().await?);
    alice.send(&[&bob.name], 1).await?;
    bob.receive(1).await?;
    let (length, folder) = (sizes.pick(1 << 30, 3 << 20) as u64, site.new_folder()?);
    let (original, saved) = (folder.join("file"), folder.join("saved"));
    io::copy(&mut io::repeat(b'x').take(length), &mut File::create(&original)?)?;

    let up = site.cost(Default::default(), until_done(alice.attach(&bob.name, &original))).await?;
    let down = site.cost(Default::default(), until_done(bob.save(&saved))).await?;
    ensure!(fs::metadata(saved.join("file"))?.len() == length, "the file is not whole");
    for (label, mut cost, device) in [("upload", up, alice), ("download", down, bob)] {
        cost.peak_memory = cost.peak_memory.or(device.peak_memory());
        site.record_counts(label, &cost, 1.0);
        let speed = length as f64 / 1e6 / cost.time.as_secs_f64();
        site.samples.record(&format!("{label}_speed"), "MB/s", speed);
    }
    Ok(())
}
