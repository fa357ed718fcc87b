// Times libsignal through its public API, with stores in memory.
// Each line of input asks for one round, and one line of JSON answers it.

import { randomBytes } from 'node:crypto';
import { createInterface } from 'node:readline';
import * as signal from '@signalapp/libsignal-client';

const DEVICE = 1;
const REGISTRATION = 1;
const SIGNED_PREKEY = 1;

/** A device with one peer. It is all five of the stores that the library asks for. */
class Device {
  prekeys = new Map();
  kyberPrekeys = new Map();
  session = null;
  pinned = null;

  constructor(name) {
    this.address = signal.ProtocolAddress.new(name, DEVICE);
    this.keys = signal.IdentityKeyPair.generate();
    const secret = signal.PrivateKey.generate();
    const key = secret.getPublicKey();
    const signature = this.keys.privateKey.sign(key.serialize());
    this.signedPrekey = signal.SignedPreKeyRecord.new(SIGNED_PREKEY, Date.now(), key, secret, signature);
    this.published = [this.keys.publicKey.serialize(), key.serialize(), signature];
  }

  /** Makes a one-time X25519 key and a signed one-time Kyber key, and gives their encodings. */
  prekey(id) {
    const secret = signal.PrivateKey.generate();
    const key = secret.getPublicKey();
    this.prekeys.set(id, signal.PreKeyRecord.new(id, key, secret));
    const kyber = signal.KEMKeyPair.generate();
    const kyberKey = kyber.getPublicKey().serialize();
    const signature = this.keys.privateKey.sign(kyberKey);
    this.kyberPrekeys.set(id, signal.KyberPreKeyRecord.new(id, Date.now(), kyber, signature));
    return [key.serialize(), kyberKey, signature];
  }

  async start(to, id, [oneTime, kyber, kyberSignature]) {
    const [identity, signed, signature] = to.published;
    const point = (bytes) => signal.PublicKey.deserialize(bytes);
    const bundle = signal.PreKeyBundle.new(
      REGISTRATION, DEVICE, id, point(oneTime), SIGNED_PREKEY, point(signed), signature,
      point(identity), id, signal.KEMPublicKey.deserialize(kyber), kyberSignature,
    );
    await signal.processPreKeyBundle(bundle, to.address, this.address, this, this);
  }

  async encrypt(to, plaintext) {
    const message = await signal.signalEncrypt(plaintext, to.address, this.address, this, this);
    return { type: message.type(), bytes: message.serialize() };
  }

  decrypt(from, { type, bytes }) {
    const context = [from.address, this.address, this, this];
    return type === signal.CiphertextMessageType.PreKey
      ? signal.signalDecryptPreKey(signal.PreKeySignalMessage.deserialize(bytes), ...context, this, this, this)
      : signal.signalDecrypt(signal.SignalMessage.deserialize(bytes), ...context);
  }

  async getSession() { return this.session; }
  async saveSession(_, record) { this.session = record; }
  async getIdentityKey() { return this.keys.privateKey; }
  async getIdentityKeyPair() { return this.keys; }
  async getLocalRegistrationId() { return REGISTRATION; }
  async getIdentity() { return this.pinned; }
  async isTrustedIdentity(_, key) { return this.pinned?.equals(key) ?? true; }
  async saveIdentity(_, key) { this.pinned = key; return signal.IdentityChange.NewOrUnchanged; }
  async getPreKey(id) { return this.prekeys.get(id); }
  async removePreKey(id) { this.prekeys.delete(id); }
  async getSignedPreKey() { return this.signedPrekey; }
  async getKyberPreKey(id) { return this.kyberPrekeys.get(id); }
  async markKyberPreKeyUsed(id) { this.kyberPrekeys.delete(id); }
}

async function timed(work) {
  const started = performance.now();
  const output = await work();
  return [output, (performance.now() - started) * 1000];
}

function check(received, sent) {
  if (!sent.equals(received)) throw new Error('a message changed on its way');
}

const length = (parts) => parts.reduce((sum, part) => sum + part.length, 0);

/** Pairs of metric and sample. */
async function handshakes({ count, size }) {
  const [alice, aliceMicros] = await timed(() => new Device('alice'));
  const [bob, bobMicros] = await timed(() => new Device('bob'));
  const [prekeys, all] = await timed(() => Array.from({ length: count }, (_, id) => bob.prekey(id)));
  const each = all / count;
  const samples = [['identity', aliceMicros], ['identity', bobMicros], ['receiver_prekey', each], ['sender_prekey', 0]];
  for (const [id, prekey] of prekeys.entries()) {
    // Otherwise each handshake would also pay for archiving all the earlier ones.
    alice.session = bob.session = null;
    const greeting = randomBytes(size);
    const [message, send] = await timed(async () => {
      await alice.start(bob, id, prekey);
      return alice.encrypt(bob, greeting);
    });
    const [plaintext, receive] = await timed(() => bob.decrypt(alice, message));
    check(plaintext, greeting);
    samples.push(...Object.entries({
      send,
      receive,
      total: each + send + receive,
      first_message: send + receive,
      prekeys_and_first_message: each + send + receive,
      identity_bytes: length(bob.published),
      prekey_bytes: length(prekey),
      first_message_bytes: message.bytes.length,
      wire_bytes: length([...bob.published, ...prekey, message.bytes]),
    }));
  }
  return samples;
}

/** Mean time and overhead on the first chain, on a later chain, and in alternating turns. */
async function patterns({ count, size }) {
  const text = randomBytes(size);
  const talk = async (sides, messages, alternate) => {
    let [micros, bytes] = [0, 0];
    for (let sent = 0; sent < messages; sent++) {
      const [from, to] = sides;
      text[0] += 1;
      const [plaintext, elapsed] = await timed(async () => {
        const message = await from.encrypt(to, text);
        bytes += message.bytes.length;
        return to.decrypt(from, message);
      });
      check(plaintext, text);
      micros += elapsed;
      if (alternate) sides.reverse();
    }
    return [micros / messages, bytes / messages - size];
  };
  const pair = async (turns) => {
    const [alice, bob] = [new Device('alice'), new Device('bob')];
    await alice.start(bob, 0, bob.prekey(0));
    await talk([alice, bob], turns, true);
    return [alice, bob];
  };
  return [
    await talk(await pair(1), count, false),
    await talk(await pair(5), count, false),
    await talk(await pair(4), count, true),
  ];
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  console.log(JSON.stringify(await { handshakes, patterns }[request.work](request)));
}
