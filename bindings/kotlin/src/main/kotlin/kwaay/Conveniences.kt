package kwaay

import kotlinx.coroutines.async
import kotlinx.coroutines.coroutineScope
import java.nio.file.Path

/** Makes an identity in [folder] and registers [name] with it. If it fails, call it again. */
suspend fun Client.Companion.register(
    folder: Path,
    name: String,
    settings: Settings = Settings(),
): Client = register(folder.toString(), name, settings)

/** Asks to join the account [name]. Within an hour, one of its devices must link this one. */
suspend fun Client.Companion.join(
    folder: Path,
    name: String,
    settings: Settings = Settings(),
): Client = join(folder.toString(), name, settings)

/** Opens the device that is in [folder]. It needs no server. */
suspend fun Client.Companion.open(folder: Path, settings: Settings = Settings()): Client =
    open(folder.toString(), settings)

/** Sends [text] as UTF-8. */
suspend fun Client.send(to: String, text: String, id: String? = null): Outgoing =
    send(to, text.encodeToByteArray(), id)

/** Sends [text] to up to 1,000 accounts, under the app's id for their [conversation]. */
suspend fun Client.sendToMany(
    to: List<String>,
    conversation: String,
    text: String,
    id: String? = null,
): Outgoing = sendDraft(Draft(to, text.encodeToByteArray(), conversation, id))

/** Sends any message, and tells how far the upload of its attachments has got. */
suspend fun Client.send(draft: Draft, onProgress: suspend (Progress) -> Unit = {}): Outgoing =
    metered(onProgress) { sendDraft(draft, it) }

/** Saves the attachment with this [handle] in [folder]. If it is cut off, call it again. */
suspend fun Client.download(
    handle: String,
    folder: Path,
    onProgress: suspend (Progress) -> Unit = {},
): Path = Path.of(metered(onProgress) { download(handle, folder.toString(), it) })

/** Erases messages that the app has shown or saved, in any order. */
suspend fun Client.markRead(messages: List<Message>) =
    markReadByKey(messages.map { MessageKey(it.sender, it.device, it.id) })

/**
 * Stays online until it is cancelled or [Client.stopFollowing] is called, through any outage of the
 * server. A message is marked read once [onMessage] has returned; if that throws, the message comes
 * again.
 *
 * This is no `Flow`, since a buffer downstream would get messages marked before they are handled.
 */
suspend fun Client.follow(
    onEvent: suspend (Event) -> Unit = {},
    onTick: (suspend (Tick) -> Unit)? = null,
    onSignal: suspend (Message) -> Unit = {},
    onConnection: suspend (Connection) -> Unit = {},
    onMessage: suspend (Message) -> Unit,
) {
    follower(withTicks = onTick != null).use { follower ->
        while (true) {
            when (val news = follower.next() ?: break) {
                is News.Mail -> onMessage(news.item)
                is News.Notice -> onEvent(news.item)
                is News.Ticked -> onTick?.invoke(news.item)
                is News.Signal -> onSignal(news.item)
                is News.Line -> onConnection(news.item)
            }
        }
    }
}

private suspend fun <T> metered(
    onProgress: suspend (Progress) -> Unit,
    call: suspend (Meter) -> T,
): T = Meter().use { meter ->
    coroutineScope {
        val result = async { call(meter) }
        result.invokeOnCompletion { meter.finish() }
        while (true) onProgress(meter.next() ?: break)
        result.await()
    }
}
