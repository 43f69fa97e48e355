import { Batch, unstarted } from '../../features/batch/batch.ts'
import { totalMembers } from '../../features/batch/entries.ts'
import { keyedId } from '../../model/keyed-id.ts'
import { answer, type PreparedJob, type Send } from '../../model/outgoing.ts'
import { pack, unpack } from '../../model/values.ts'
import { currentTenant, isVisible } from '../../runtime/context.ts'
import type { RecordedBatch, RecordedMessage, Recorder } from '../../runtime/recorder.ts'
import type { Clock } from '../../support/clock.ts'
import { type Push, type PushedBatch, type PushedNotification, pushOf } from './push.ts'

/** The dispatches that the fake has recorded. It answers each as a real queue would if no worker were running. */
export class Recording implements Recorder {
  readonly only: ReadonlySet<string> | undefined
  readonly pushes: Push[] = []
  readonly batches: PushedBatch[] = []
  readonly notifications: PushedNotification[] = []
  readonly messages: RecordedMessage[] = []
  readonly #clock: Clock
  readonly #locks = new Map<string, { id: string; until: number }>()
  readonly #snapshots = new Map<string, () => Batch>()

  constructor(clock: Clock, only: ReadonlySet<string> | undefined) {
    this.#clock = clock
    this.only = only
  }

  take(sends: readonly Send<PreparedJob>[]): void {
    for (const send of sends) {
      const { id, unique, dueAt } = send.job.envelope
      const lock = unique && this.#locks.get(unique.key)
      if (lock && lock.until > this.#clock.now()) {
        send.result = { id: lock.id, status: 'duplicate' }
        continue
      }
      if (unique) this.#locks.set(unique.key, { id, until: dueAt + unique.forMs })
      send.result = answer(send, 'queued')
      this.pushes.push(pushOf(send.job))
    }
  }

  hasTaken(id: string): boolean {
    return this.pushes.some((push) => push.id === id)
  }

  takeBatch(batch: RecordedBatch, jobs: readonly PreparedJob[]): void {
    const { id, name, allowFailures } = batch
    const totalJobs = totalMembers(jobs)
    this.take(jobs.map((job) => ({ job })))
    this.batches.push({ id, name, allowFailures, totalJobs, jobs: jobs.map(pushOf) })

    let cancelledAt: number | undefined
    const cancel = async () => {
      cancelledAt ??= this.#clock.now()
    }
    const snapshot = (): Batch =>
      new Batch({ load: async () => snapshot(), cancel }, id, { ...batch, cancelledAt }, unstarted(totalJobs))
    this.#snapshots.set(id, snapshot)
  }

  findBatch(id: string): Batch | undefined {
    const batch = this.#snapshots.get(id)?.()
    return batch && isVisible(batch.tenant) ? batch : undefined
  }

  takeNotification(key: string, data: unknown): boolean | undefined {
    const tenant = currentTenant()
    // Packing refuses what a real queue would refuse, and copies the data as it is now.
    const copy = unpack(pack(data, 'The data of the notification'))
    const isFirst = !this.hasNotification(key)
    this.notifications.push({ key, data: copy, tenant })
    return this.only ? undefined : isFirst
  }

  hasNotification(key: string): boolean {
    return this.notifications.some((it) => it.key === key && it.tenant === currentTenant())
  }

  takeMessage(message: RecordedMessage): ReturnType<Recorder['takeMessage']> {
    const idOf = ({ id, tenant, job = '', key = '' }: RecordedMessage) => id ?? keyedId(0, tenant, job, key)
    const { messageId, job = '' } = message
    const id = idOf(message)
    const isRepeat =
      messageId !== undefined && this.messages.some((it) => it.messageId === messageId && idOf(it) === id)
    if (!isRepeat) this.messages.push(message)
    const isReal = this.only?.has(job) === false && !this.hasTaken(id)
    return isReal ? undefined : { id, status: isRepeat ? 'duplicate' : 'sent' }
  }
}
