import { useState } from 'preact/hooks'
import type { FailureFilterName, FailureGroups, FailureRow, Query } from '../../api.ts'
import { post, read } from '../client.ts'
import { ActionButton, type Task } from '../components/actions.tsx'
import { ActiveFilter, Badge, Card, Hint, SearchField, SearchForm, Time } from '../components/basics.tsx'
import { JobLink, queueAndTenant } from '../components/job.tsx'
import { ForgetButton, RetryButton } from '../components/job-actions.tsx'
import { List } from '../components/list.tsx'
import { Table } from '../components/table.tsx'
import { clockTime, count, counted } from '../format.ts'
import { href } from '../router.ts'

/** The filter includes the tenant, so that a long action keeps its tenant if the operator chooses another meanwhile. */
type Filter = Query<FailureFilterName> & { tenant: string | undefined }

const SHOWN_GROUPS = 20
const GROUPS_IN_DIALOG = 3
const VERBS = {
  retry: {
    label: 'Retry',
    during: 'Retrying',
    past: 'retried',
    effect: 'Each runs again under its own id. Those that were replayed, undone or acted on by a workflow are left.',
  },
  forget: {
    label: 'Forget',
    during: 'Forgetting',
    past: 'forgotten',
    effect: 'They are deleted for good, and can no longer be retried.',
  },
}

export function Failed({ query }: { query: Query }) {
  const { q, queue, group, batch, before, cursor, tenant } = query
  const filter = { q, queue, group, batch, before, tenant }
  const empty =
    q || queue || group || batch || cursor
      ? 'No failed job matches. Those that were retried or forgotten are no longer here.'
      : 'No job has failed.'
  return (
    <>
      <SearchForm keep={{ group, batch, before }}>
        <SearchField name="q" label="Id, job name or text in the error" grow />
        <SearchField name="queue" label="Queue" />
      </SearchForm>
      <ActiveFilter name="group" also="before">
        Only one group of errors
        {before && (
          <>
            , up to <Time at={Number(before)} />
          </>
        )}
        .
      </ActiveFilter>
      <ActiveFilter name="batch">Only the members of one batch.</ActiveFilter>
      <List
        name="failures"
        query={{ ...filter, groups: cursor ? undefined : 'yes' }}
        pager={['Newest', 'Older']}
        empty={empty}
      >
        {({ items, summary }) => (
          <>
            {summary && <Groups latest={summary} filter={filter} />}
            <Card title="Failed jobs">
              <Failures items={items} />
            </Card>
          </>
        )}
      </List>
    </>
  )
}

/** Counts the failures that the first summary did not reach. Resolves with undefined if the user stops it. */
async function countAll(first: FailureGroups, filter: Filter, task: Task): Promise<FailureGroups | undefined> {
  const groups = new Map(first.groups.map((it) => [it.id, it]))
  let { scanned, matched, before, cursor } = first
  while (cursor) {
    task.report('Counting', scanned)
    const part = await read('failure-groups', { ...filter, cursor })
    if (task.signal.aborted) return undefined
    for (const group of part.groups) {
      const newer = groups.get(group.id)
      const jobs = [...new Set([...(newer?.jobs ?? []), ...group.jobs])]
      groups.set(group.id, { ...(newer ?? group), jobs, count: group.count + (newer?.count ?? 0) })
    }
    scanned += part.scanned
    matched += part.matched
    before ??= part.before
    cursor = part.cursor
  }
  return { groups: [...groups.values()].sort((a, b) => b.count - a.count), scanned, matched, before }
}

async function actOnAll(verb: keyof typeof VERBS, shown: FailureGroups, filter: Filter, task: Task) {
  const { label, during, past, effect } = VERBS[verb]
  // What is shown may come from an index that is still being built, so it is counted afresh.
  const first = await read('failure-groups', { ...filter, before: shown.before?.toString() })
  const all = await countAll(first, filter, task)
  if (all?.matched === 0) return 'Nothing matches.'
  if (!all) return undefined
  const skipped = (verb === 'retry' && first.skipped) || 0
  const total = all.matched + skipped
  const title = `${label} ${counted(all.matched, 'failed job')}${skipped ? ` and ${counted(skipped, 'skipped job')}` : ''}?`
  const body = (
    <>
      <ul class="subject">
        {all.groups.slice(0, GROUPS_IN_DIALOG).map((group) => (
          <li key={group.name} class="clamped">
            {count(group.count)} × {group.name}
          </li>
        ))}
        {all.groups.length > GROUPS_IN_DIALOG && (
          <li>and {counted(all.groups.length - GROUPS_IN_DIALOG, 'other error')}</li>
        )}
      </ul>
      <p>{effect}</p>
    </>
  )
  if (!(await task.ask({ title, body, verb: `${label} them`, isDestructive: verb === 'forget' }))) return undefined
  let done = 0
  for (let more = true; more && !task.signal.aborted; ) {
    task.report(during, done, total)
    const part = await post(`${verb}-all`, { ...filter, before: String(all.before) })
    done += part.done
    more = part.more
  }
  const left = total - done
  return `${counted(done, 'job')} ${past}${left > 0 ? `, and ${count(left)} not` : ''}.`
}

function Groups({ latest, filter }: { latest: FailureGroups; filter: Filter }) {
  // Counting everything is too costly to repeat at each refresh, so its result is kept until it is asked for again.
  const [full, setFull] = useState<FailureGroups & { at: number }>()
  const { groups } = (latest.cursor && full) || latest
  const recount = async (task: Task) => {
    const all = await countAll(latest, filter, task)
    if (all) setFull({ ...all, at: Date.now() })
    return undefined
  }
  const bulkButtons = (['retry', 'forget'] as const).map((verb) => (
    <ActionButton
      key={verb}
      name="all failures"
      action={(task) => actOnAll(verb, latest, filter, task).finally(() => setFull(undefined))}
    >
      {VERBS[verb].label} all{!latest.cursor && ` ${count(latest.matched)}`}
    </ActionButton>
  ))
  // A group that only the full count has found starts further down than a refresh reads.
  const oldestSeen = Math.min(...latest.groups.map(({ lastAt }) => lastAt))
  const startOf = (lastAt: number) => (lastAt < oldestSeen ? String(lastAt + 1) : filter.before)
  const title =
    groups.length > SHOWN_GROUPS ? `The ${SHOWN_GROUPS} commonest of ${count(groups.length)} errors` : 'By error'
  return (
    <Card title={title} tools={bulkButtons}>
      {latest.cursor && (
        <Hint>
          {full
            ? `${counted(full.matched, 'failure')} in all, as counted at ${clockTime(full.at, true)}. `
            : `These counts come from only ${count(latest.scanned)} of the failures. `}
          <ActionButton readOnly action={recount}>
            Count all
          </ActionButton>
        </Hint>
      )}
      <Table
        rows={groups.slice(0, SHOWN_GROUPS)}
        keyOf={({ name }) => name}
        columns={{
          Error: ({ id, name, lastAt }) =>
            id ? (
              <a class="clamped" href={href('failed', { ...filter, group: id, before: startOf(lastAt) })}>
                {name}
              </a>
            ) : (
              name
            ),
          Count: (group) => <strong class="bad">{count(group.count)}</strong>,
          Jobs: ({ jobs }) => jobs.join(', '),
          Latest: ({ lastAt }) => <Time at={lastAt} />,
        }}
        sortBy={{ Error: ({ name }) => name, Count: (group) => group.count, Latest: ({ lastAt }) => lastAt }}
      />
    </Card>
  )
}

function Failures({ items }: { items: FailureRow[] }) {
  return (
    <Table
      rows={items}
      keyOf={({ id }) => id}
      columns={{
        Job: (row) => <JobLink {...row} />,
        Error: ({ error, replayedAs }) => (
          <span class="clamped">
            {replayedAs && <Badge tone="warn">replayed</Badge>} {error}
          </span>
        ),
        Queue: queueAndTenant,
        Failed: ({ failedAt }) => <Time at={failedAt} />,
      }}
      actions={(row) => (
        <>
          <RetryButton job={row} isQuick />
          <ForgetButton job={row} />
        </>
      )}
    />
  )
}
