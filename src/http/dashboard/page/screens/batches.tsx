import type { BatchRow, Query } from '../../api.ts'
import { post } from '../client.ts'
import { ActionButton } from '../components/actions.tsx'
import { ActiveFilter, Badge, Card, Time } from '../components/basics.tsx'
import { JobTable, TrackingHint } from '../components/job.tsx'
import { List } from '../components/list.tsx'
import { Table } from '../components/table.tsx'
import { count, counted } from '../format.ts'
import { href } from '../router.ts'

/** With an `id`, it shows one batch and its members. */
export function Batches({ query: { id } }: { query: Query }) {
  const empty = id ? 'There is no such batch. It may have been pruned.' : 'There are no batches.'
  return (
    <>
      <ActiveFilter name="id">Only one batch.</ActiveFilter>
      <List name="batches" query={{ id }} pager={id ? undefined : ['Newest', 'Older']} empty={empty}>
        {({ items }) => (
          <>
            <Card title="Batches">
              <Table
                rows={items}
                keyOf={({ id }) => id}
                columns={{ Batch: Name, State, Progress, Started: ({ createdAt }) => <Time at={createdAt} /> }}
                actions={(batch) => !batch.finished && !batch.cancelled && <CancelButton {...batch} />}
              />
            </Card>
            {id && <Members batch={id} />}
          </>
        )}
      </List>
    </>
  )
}

const Members = ({ batch }: { batch: string }) => (
  <List
    name="jobs"
    query={{ batch }}
    pager={['Newest', 'Older']}
    empty="Its members are counted, but none has a record to list."
    footer={TrackingHint}
  >
    {({ items }) => (
      <Card title="Members" tools={<a href={href('jobs', { batch })}>Filter them</a>}>
        <JobTable jobs={items} />
      </Card>
    )}
  </List>
)

const Name = ({ id, name = id, tenant }: BatchRow) => (
  <span>
    <a class="name" href={href('batches', { id })}>
      {name}
    </a>{' '}
    <span class="soft">{tenant}</span>
  </span>
)

function State({ cancelled, finished, failed }: BatchRow) {
  if (cancelled) return <Badge tone="warn">cancelled</Badge>
  if (!finished) return <Badge tone="accent">running</Badge>
  return <Badge tone={failed > 0 ? 'bad' : 'good'}>finished</Badge>
}

const pendingIn = ({ total, succeeded, failed, skipped }: BatchRow) => total - succeeded - failed - skipped

/** Skipped members never ran, so their part of the bar is only striped. */
function Progress(batch: BatchRow) {
  const { id, total, succeeded, failed, skipped, cancelled } = batch
  const share = (members: number) => ({ width: `${(100 * members) / Math.max(1, total)}%` })
  const pending = pendingIn(batch)
  return (
    <div class="progress">
      <div class="bar" aria-hidden="true">
        <span class="good" style={share(succeeded)} />
        <span class="bad" style={share(failed)} />
        <span class="skipped" style={share(skipped)} />
      </div>
      {count(succeeded)} succeeded ·{' '}
      {failed > 0 ? <a href={href('failed', { batch: id })}>{count(failed)} failed</a> : '0 failed'} · {count(skipped)}{' '}
      skipped
      {/* A member of a cancelled batch counts as skipped only once a worker has received it. */}
      {pending > 0 && ` · ${count(pending)} ${cancelled ? 'still to be skipped or to finish' : 'to go'}`}
      <span class="soft"> of {count(total)}</span>
    </div>
  )
}

function CancelButton(batch: BatchRow) {
  const { id, name = id } = batch
  const body = <p>{counted(pendingIn(batch), 'job')} left. Those that are running finish, and the rest are skipped.</p>
  return (
    <ActionButton
      question={{ title: `Cancel the batch “${name}”?`, body, verb: 'Cancel batch', isDestructive: true }}
      action={() => post('cancel-batch', { id }).then(() => 'The batch was cancelled. Running jobs finish.')}
    >
      Cancel
    </ActionButton>
  )
}
