import type { Attempt } from '../../delivery/attempt.ts'
import { storedName } from '../../delivery/labels.ts'
import type { Member } from '../../model/envelope.ts'
import { checkJob, classOf } from '../../model/job-class.ts'
import { pack } from '../../model/values.ts'
import { fromValue, toValue } from '../../store/records.ts'
import { scan } from '../../store/scan.ts'
import { chunkWithin } from '../../support/collections.ts'
import { digest } from '../../support/ids.ts'
import { addKey } from './counting.ts'
import type { BatchEntry } from './entries.ts'
import { keys, type Manifest } from './keys.ts'
import { SHARD_SIZE } from './shard.ts'

/** An entry of one call of `add()`. Its identity is the same in every run of the member that makes the call. */
export interface Identified {
  readonly entry: BatchEntry
  readonly identity: string
  readonly size: number
}

/** A shard that a member adds. It may have been started by an earlier run. */
export interface AddedShard {
  readonly key: string
  readonly manifest: Manifest
  isStored: boolean
  /** The identities that this run has sent. */
  readonly sent: Set<string>
}

/** Where an entry belongs. */
export interface Placement {
  readonly shard: AddedShard
  readonly index: number
  readonly size: number
}

/** What one member has added, in this run and in earlier ones. It gives each identity one place in the batch. */
export class Manifests {
  readonly #attempt: Attempt
  readonly #member: Member
  readonly #placements = new Map<string, Placement>()
  readonly #callLengths = new Map<string, number>()
  readonly #occurrences = new Map<string, number>()

  private constructor(attempt: Attempt, member: Member) {
    this.#attempt = attempt
    this.#member = member
  }

  static async load(attempt: Attempt, member: Member): Promise<Manifests> {
    const manifests = new Manifests(attempt, member)
    const above = prefixOf(member)
    for await (const items of scan(attempt.connection.store, [keys.manifests(member.id)], {
      above,
      below: `${above}~`,
    })) {
      for (const item of items) manifests.#open((item.sort as string).slice(above.length), fromValue(item), true)
    }
    return manifests
  }

  get isEmpty(): boolean {
    return this.#placements.size === 0
  }

  /**
   * With a key, an entry is identified by its position in the call. Entries beyond the first call's length are dropped.
   */
  identifyByKey(entries: readonly BatchEntry[], keyHash: string): Identified[] {
    return entries
      .slice(0, this.#callLengths.get(keyHash))
      .map((entry, position) => ({ entry, identity: shorten(`${keyHash} ${position}`), size: linksOf(entry).length }))
  }

  /**
   * Without a key, an entry is identified by its content, and equal entries by their occurrence number. Occurrences are
   * counted per step, because a step that a retry skips must not renumber the entries of later steps.
   */
  async identifyByContent(entries: readonly BatchEntry[], step: string | undefined): Promise<Identified[]> {
    const identified: Identified[] = []
    for (const entry of entries) {
      const links = await Promise.all(linksOf(entry).map((job) => this.#contentOf(job)))
      const content = digest(JSON.stringify([step, links]))
      const occurrence = this.#occurrences.get(content) ?? 0
      this.#occurrences.set(content, occurrence + 1)
      identified.push({ entry, identity: shorten(`${content} ${occurrence}`), size: links.length })
    }
    return identified
  }

  /** Assigns new entries to new shards. A shard's name is a hash of its entries, unless `nameOf` is given. */
  place(entries: readonly Identified[], call: Manifest['call'], nameOf?: (position: number) => string): Placement[] {
    const fresh = entries.filter(({ identity }) => !this.#placements.has(identity))
    for (const [position, own] of chunkWithin(fresh, Infinity, SHARD_SIZE, ({ size }) => size).entries()) {
      const manifest: Manifest = { entries: own.map(({ identity, size }) => [identity, size]), call }
      const size = own.reduce((sum, it) => sum + it.size, 0)
      const name = nameOf?.(position) ?? digest(JSON.stringify(manifest.entries)).slice(0, 9)
      this.#open(addKey(this.#member.index, size, name), manifest, false)
    }
    return entries.map(({ identity }) => this.#placements.get(identity) as Placement)
  }

  async store(shards: readonly AddedShard[]): Promise<void> {
    const partition = keys.manifests(this.#member.id)
    const items = shards
      .filter(({ isStored }) => !isStored)
      .map(({ key, manifest }) => ({
        partition,
        sort: prefixOf(this.#member) + key,
        value: toValue(manifest),
        version: key,
      }))
    await this.#attempt.connection.store.put(items)
    for (const shard of shards) shard.isStored = true
  }

  #open(key: string, manifest: Manifest, isStored: boolean): void {
    const shard: AddedShard = { key, manifest, isStored, sent: new Set() }
    let index = 0
    for (const [identity, size] of manifest.entries) {
      this.#placements.set(identity, { shard, index, size })
      index += size
    }
    if (manifest.call) this.#callLengths.set(...manifest.call)
  }

  /** For an encrypted job this is an HMAC, since a plain hash would let its data be guessed. */
  #contentOf(job: unknown): Promise<string> {
    checkJob(job)
    const { engine } = this.#attempt.connection
    const name = engine.jobs.nameOf(classOf(job))
    const { data, types } = pack(job.data, `The data of ${name}`)
    return storedName(engine, classOf(job), 'An entry', JSON.stringify([name, data, types]))
  }
}

const prefixOf = ({ shard, index }: Member) => `${shard}/${index}/`

const linksOf = (entry: BatchEntry): readonly unknown[] => (Array.isArray(entry) ? entry : [entry])

/** 72 bits tell the entries of one member apart, and keep a manifest small. */
const shorten = (text: string) => digest(text).slice(0, 12)
