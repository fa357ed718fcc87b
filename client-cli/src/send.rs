//! `kwaay send` and `kwaay cancel`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use kwaay_client::{Cause, Client, Draft, Member, Outgoing, State};

use crate::args::SendArgs;
use crate::notices::{self, Notices, notice};
use crate::text::{self, plural};
use crate::{TRY_LATER, files, input};

pub async fn send(
    client: &Client,
    args: SendArgs,
    notices: &mut Notices,
    out: &mut impl Write,
) -> Result<ExitCode> {
    if args.ephemeral {
        let devices = client.signal(draft(args)?).await?;
        writeln!(out, "signalled {}", plural(devices, "device"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let message = client.send_draft(draft(args)?).await?;
    // The exit status must tell what became of the message, even with nowhere to print.
    let _ = writeln!(out, "{} {}", message.state, message.id);
    explain(client, &message).await;
    if !found_no_server(&message) {
        // This account's other devices hear of its state now, or else with the next command.
        let _ = client.flush().await;
    }
    let any = |test: fn(State) -> bool| message.members.iter().any(|member| test(member.state));
    let status = if any(|state| state == State::Queued) {
        TRY_LATER.into()
    } else if any(State::is_undelivered) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    };
    *notices = Notices::About(message.into());
    Ok(status)
}

pub async fn cancel(client: &Client, id: &str, out: &mut impl Write) -> Result<()> {
    let message = client.cancel(id).await?;
    writeln!(out, "cancelled {}", message.id)?;
    let may_arrive = |state| state != State::Failed;
    if message.members.iter().any(|member| may_arrive(member.state)) {
        notice(format_args!(
            "it may arrive all the same: {}",
            text::outgoing(&message, may_arrive)
        ));
    }
    Ok(())
}

fn draft(args: SendArgs) -> Result<Draft> {
    let SendArgs { names, text, unquoted, file, id, conversation, attach, content_type, .. } = args;
    ensure!(
        unquoted.is_empty(),
        "put a message of several words, or a list with spaces, in quotes; nothing was sent"
    );
    ensure!(
        conversation.is_some() || !names.contains(','),
        "a message to several accounts needs --conversation ID; nothing was sent"
    );
    let mut draft = match conversation {
        Some(id) => Draft::to_many(names.split(|c: char| c == ',' || c.is_whitespace()), id),
        None => Draft::to(names),
    };
    draft = draft.body(input::message(text, file, !attach.is_empty())?);
    if !attach.is_empty() {
        draft = draft.on_progress(files::bar("uploading".into()));
    }
    draft = attach.into_iter().fold(draft, Draft::attach);
    draft = content_type.into_iter().fold(draft, Draft::content_type);
    Ok(id.into_iter().fold(draft, Draft::id))
}

/// Says for whom the server does not have the message, why, and what will get it there.
async fn explain(client: &Client, message: &Outgoing) {
    // What stopped the whole call is said once, and not for each member.
    let is_stopped = message.state == State::Queued
        && message.members.iter().all(|to| to.name != message.to || to.reason != message.reason);
    let is_shared = is_stopped || found_no_server(message) || message.conversation.is_none();
    for member @ Member { state, .. } in &message.members {
        if state.is_undelivered() || (*state == State::Queued && !is_shared) {
            notice(format_args!("message {} {}", message.id, text::member(message, member)));
        }
    }
    if message.state != State::Queued {
        return;
    }
    let events = client.events_up_to(0).await.map(|listed| listed.events).unwrap_or_default();
    let obstacle = events.iter().find(|event| notices::holds_up(event, message));
    match obstacle.and_then(notices::describe) {
        Some(obstacle) => notice(format_args!("the message is queued: {obstacle}")),
        None => {
            let cause = message.cause.as_ref().filter(|_| is_shared);
            let why = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            notice(format_args!(
                "the message is queued, and `kwaay receive` will try it again{why}"
            ));
        }
    }
}

fn found_no_server(message: &Outgoing) -> bool {
    matches!(message.reason, Some(Cause::Unreachable | Cause::Busy))
}
