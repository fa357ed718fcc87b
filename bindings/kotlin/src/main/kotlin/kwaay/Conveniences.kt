package kwaay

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

/**
 * Stays online until it is cancelled, through any outage of the server. A message is marked read
 * once [onMessage] has returned; if that throws, the message comes again. [onEvent] is called once
 * for each new event.
 *
 * This is no `Flow`, since a buffer downstream would get messages marked before they are handled.
 */
suspend fun Client.follow(
    onEvent: suspend (Event) -> Unit = {},
    onMessage: suspend (Message) -> Unit,
) {
    Follower(this).use { follower ->
        while (true) {
            val update = follower.next()
            update.events.forEach { onEvent(it) }
            for (message in update.messages) {
                onMessage(message)
                markRead(listOf(message))
            }
        }
    }
}
