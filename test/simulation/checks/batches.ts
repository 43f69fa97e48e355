import { listBatches } from '../../../src/admin/batches.ts'
import { engineOf } from '../../../src/runtime/engine.ts'

/** A batch counts a member as done when another job with the same unique or debounce key stands for it. */
const mayBeCovered = ({ kind }) => kind === 'Unique' || kind === 'Debounced'

/** A retry by hand runs a member of a cancelled batch, the rest of its chain, and what it adds. */
const isRevived = (member) =>
  member !== undefined && (member.retriesByHand > 0 || isRevived(member.previous) || isRevived(member.parent))

export async function checkBatches({ batches, demand }, manager) {
  if (batches.length === 0) return
  const { items } = await listBatches(engineOf(manager))
  for (const [index, batch] of batches.entries()) {
    checkBatch({ ...batch, snapshot: items.find(({ name }) => name === `${index}`) }, demand)
  }
}

function checkBatch(batch, demand) {
  const { snapshot, members, callbacks, allowFailures } = batch
  if (!snapshot) return demand('no loss', !batch.isAcknowledged, 'a batch is gone')
  const { totalJobs, pendingJobs, failedJobs, skippedJobs, finished, cancelled } = snapshot
  const about = `batch ${JSON.stringify({ totalJobs, pendingJobs, failedJobs, skippedJobs, finished, cancelled })}`
  const { onSuccess, onFailure, onFinished } = callbacks
  demand('nothing hangs', finished && pendingJobs === 0, about)
  demand('nothing hangs', onFinished.hasEnded, `no onFinished in ${about}`)

  const completed = members.filter((member) => member.hasCompleted || mayBeCovered(member)).length
  const recorded = members.filter((member) => member.failure).length
  demand('counted once', totalJobs <= members.length, `too many members in ${about}`)
  demand('counted once', totalJobs - failedJobs - skippedJobs <= completed, `${completed} completed in ${about}`)
  demand('counted once', failedJobs <= recorded, `${recorded} failed records in ${about}`)
  demand('callbacks', failedJobs === 0 || onFailure.hasEnded, `no onFailure in ${about}`)
  demand('callbacks', failedJobs === 0 || allowFailures || cancelled, `a failure did not cancel ${about}`)
  if (batch.isAcknowledged && failedJobs + skippedJobs === 0) {
    demand('callbacks', onSuccess.hasEnded, `no onSuccess in ${about}`)
    demand('counted once', totalJobs === members.length, `of ${members.length} members, ${about}`)
  }
  // A member that has crashed since may have halted the batch again.
  if (batch.retriedAt && recorded === 0) {
    const [missing] = members.filter(({ hasCompleted }) => !hasCompleted)
    demand('retrying a batch', !missing && onSuccess.hasEnded, `${missing ?? 'onSuccess'} did not run in ${about}`)
  }
  const isLate = ({ hold }) => hold?.from > batch.cancelledAt
  const late = members.filter((it) => it.runs[0] && isLate(it.runs[0]) && !isRevived(it))
  demand('cancel', late.every(mayBeCovered), `${late[0]} started after its batch was cancelled`)
  const hasCompletedBy = (member, at) => member.completions.some(({ endedAt }) => endedAt <= at)
  for (const { at } of onSuccess.sights) {
    const isEarned = members.every((member) => hasCompletedBy(member, at) || mayBeCovered(member))
    demand('callbacks', isEarned, `onSuccess came before every member had succeeded in ${about}`)
  }
  for (const sight of onFinished.sights.filter(({ id }) => id)) {
    demand('callbacks', sight.pendingJobs === 0 || members.some(isRevived), `onFinished came early in ${about}`)
    // A retry lifts the cancel, and the members that were kept may end before the failed one has run again.
    const isActedOn = sight.failedJobs === 0 || allowFailures || sight.cancelled || sight.at >= batch.retriedAt
    demand('callbacks', isActedOn, `onFinished came before the cancel in ${about}`)
  }
}
