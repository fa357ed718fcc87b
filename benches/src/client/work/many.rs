//! Work that goes to many devices.

use std::fs;

use anyhow::{Result, ensure};
use kwaay_client::{Client, MAX_BODY, StoreKey};
use kwaay_tests::Link;

use super::{SHORT, Sizes, until_done};
use crate::client::site::Site;

/// One text for many accounts of two devices, with the sessions in place.
pub async fn fan_out(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut sender, mut devices, mut names) = (site.user().await?, Vec::new(), Vec::new());
    for _ in 0..sizes.pick(100, 2) {
        let name = site.new_name();
        let first = site.bystander().register(&name).await?;
        devices.extend(link_more(site, &first, 1).await?.into_iter().chain([first]));
        names.push(name);
    }
    let names = Vec::from_iter(names.iter().map(String::as_str));
    sender.send(&names, SHORT).await?;
    read_one_each(&devices).await?;
    sender.receive(0).await?;
    site.measure(&format!("send_to_{}", names.len()), until_done(sender.send(&names, SHORT)))
        .await?;
    read_one_each(&devices).await
}

async fn read_one_each(devices: &[Client]) -> Result<()> {
    for device in devices {
        let unread = device.receive().await?;
        ensure!(unread.len() == 1, "{} got {} messages", device.address(), unread.len());
        unread.mark_read().await?;
    }
    Ok(())
}

/// A day after large messages to an absent account, with many devices on both sides. The server
/// still has them. The link is left out, as only the bytes are of interest.
pub async fn repost(site: &mut Site<'_>, sizes: &Sizes) -> Result<()> {
    let (mut sender, name, more) = (site.user().await?, site.new_name(), sizes.pick(7, 1));
    let twin = Client::builder(&sender.folder, StoreKey::KeyFile).open().await?;
    link_more(site, &twin, more).await?;
    drop(twin);
    let peer = site.bystander().register(&name).await?;
    link_more(site, &peer, more).await?;
    let mebibytes = sizes.pick(40, 1);
    for _ in 0..mebibytes {
        sender.send(&[&name], MAX_BODY).await?;
    }
    let files = fs::read_dir(&sender.folder)?.map(|file| Ok(file?.metadata()?.len()));
    site.samples.bytes(&format!("store_with_{mebibytes}mib"), files.sum::<Result<u64>>()? as usize);

    let seconds = 25 * 60 * 60;
    site.server.order(&format!("skip {seconds}")).await?;
    sender.skip(seconds).await?;
    let cost = site.cost(Link::default(), until_done(sender.receive(0))).await?;
    site.record_counts(&format!("repost_{mebibytes}mib"), &cost, 1.0);
    Ok(())
}

async fn link_more(site: &mut Site<'_>, first: &Client, count: usize) -> Result<Vec<Client>> {
    let mut devices = Vec::new();
    for _ in 0..count {
        let device = site.bystander().join(first.name().as_str()).await?;
        first.link(&device.link_code().to_string()).await?;
        device.sync().await?;
        devices.push(device);
    }
    Ok(devices)
}
