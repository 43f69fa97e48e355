import { lazy } from '../support/collections.ts'
import { UsageError } from '../support/errors.ts'
import { crypto, hashInput } from '../support/ids.ts'
import type { Packed } from './values.ts'

/** A stored value: either packed JSON, or that JSON encrypted ("sealed"). */
export interface Payload extends Packed {
  sealed?: string | undefined
}

/** The job that an encrypted value belongs to. The value cannot be decrypted for any other job. */
export interface Owner {
  readonly id: string
  readonly job: string
  readonly tenant?: string | undefined
}

/** None of the keys can decrypt a value. Unlike a failure to fetch the keys, retrying does not help. */
export class UnreadableError extends Error {
  override name = 'UnreadableError'
}

/** A `catch` handler for code that shows what it can, and leaves out a value that no key opens. */
export function unlessUnreadable(error: unknown): undefined {
  if (!(error instanceof UnreadableError)) throw error
}

const ALGORITHM = 'aes-256-gcm'
const NONCE_BYTES = 12
const TAG_BYTES = 16

export function parseKeys(texts: readonly string[]): Buffer[] {
  return texts.map((text, index) => {
    const key = Buffer.from(String(text), 'base64')
    if (key.length === 32) return key
    throw new UsageError(
      `Encryption key ${index + 1} must be 32 bytes in base64, but it has ${key.length}. Make one with: openssl rand -base64 32`,
    )
  })
}

/** Encrypts (`seal`) with the first key, and decrypts (`open`) with any of them. */
export class Cipher {
  readonly keys: () => Promise<Buffer[]>
  readonly #loadNamingKey: (keys: readonly Buffer[]) => Promise<Buffer>

  constructor(loadKeys: () => Promise<readonly string[]>, loadNamingKey: (keys: readonly Buffer[]) => Promise<Buffer>) {
    this.#loadNamingKey = loadNamingKey
    this.keys = lazy(async () => parseKeys(await loadKeys()))
  }

  async seal({ data, types }: Packed, owner: Owner): Promise<Payload> {
    const nonce = crypto().randomBytes(NONCE_BYTES)
    const cipher = crypto().createCipheriv(ALGORITHM, (await this.#requiredKeys())[0], nonce)
    cipher.setAAD(binding(owner))
    const text = [cipher.update(JSON.stringify({ data, types })), cipher.final()]
    return { sealed: Buffer.concat([nonce, cipher.getAuthTag(), ...text]).toString('base64') }
  }

  /** The fields that replace a job's data with its sealed form. */
  async sealData(job: Packed & Owner): Promise<Payload> {
    return { data: undefined, types: undefined, ...(await this.seal(job, job)) }
  }

  async hasKeys(): Promise<boolean> {
    return (await this.keys()).length > 0
  }

  /** Encrypts a value if the job's own data is encrypted. */
  async sealLike(packed: Packed, owner: Owner & Payload): Promise<Payload> {
    return owner.sealed ? this.seal(packed, owner) : { data: packed.data, types: packed.types }
  }

  async open(payload: Payload, owner: Owner): Promise<Packed> {
    if (payload.sealed === undefined) return payload
    const bytes = Buffer.from(String(payload.sealed), 'base64')
    for (const key of await this.keys()) {
      const text = decrypt(bytes, key, owner)
      if (text !== undefined) return JSON.parse(text)
    }
    throw new UnreadableError(
      `No key in encryptionKeys can decrypt this ${owner.job} job: its key is missing, or it was altered. Add the key, then retry it.`,
    )
  }

  /** A keyed hash that does not reveal the text. Rotating the keys changes no hash. */
  async hmac(text: string): Promise<string> {
    const key = await this.#loadNamingKey(await this.#requiredKeys())
    return crypto().createHmac('sha256', key).update(hashInput(text)).digest('base64url')
  }

  async #requiredKeys(): Promise<[Buffer, ...Buffer[]]> {
    const [first, ...others] = await this.keys()
    if (first) return [first, ...others]
    throw new UsageError(
      'An encrypted job needs a key. Set encryptionKeys in configureQueue(), or encryptionSecret on JobQueue.',
    )
  }
}

const binding = ({ tenant, job, id }: Owner) => Buffer.from(JSON.stringify([tenant ?? null, job, id]))

function decrypt(bytes: Buffer, key: Buffer, owner: Owner): string | undefined {
  try {
    const decipher = crypto().createDecipheriv(ALGORITHM, key, bytes.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    })
    decipher.setAAD(binding(owner)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES))
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString()
  } catch {
    return undefined
  }
}
