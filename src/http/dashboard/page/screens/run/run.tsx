import type { JobDetails, Query } from '../../../api.ts'
import { Card, Empty, Facts, Live, Time } from '../../components/basics.tsx'
import { JobTable, Status, Tags, TrackingHint } from '../../components/job.tsx'
import { CancelButton, ForgetButton, ReplayButton, ResumeButton, RetryButton } from '../../components/job-actions.tsx'
import { ValueView } from '../../components/value.tsx'
import { duration } from '../../format.ts'
import { usePolling } from '../../polling.ts'
import { href, navigate } from '../../router.ts'
import { Messages } from './messages.tsx'
import { Answers } from './notify.tsx'
import { LogLines, Stream } from './output.tsx'
import { useOutput } from './use-output.ts'
import { Waterfall } from './waterfall.tsx'

export function Run({ query }: { query: Query }) {
  return (
    <Live polled={usePolling('job', { id: query.id })}>
      {({ job, tracking }) =>
        job ? (
          <Details job={job} />
        ) : (
          <>
            <Empty>
              There is no record of the job <code>{query.id}</code>. It may have expired, or been retried or forgotten.{' '}
              <a href={href('jobs')}>See all jobs</a>
            </Empty>
            <TrackingHint tracking={tracking} />
          </>
        )
      }
    </Live>
  )
}

const hasChildren = ({ steps }: JobDetails): boolean => steps.some(({ kind }) => kind.startsWith('call'))

function Details({ job }: { job: JobDetails }) {
  const { id, values, error, children } = job
  const { lines, passages } = useOutput(job)
  const shown = Object.entries({ Data: values.data, Progress: values.progress, Result: values.result })
  return (
    <>
      <Summary job={job} />
      <Answers job={job} />
      <Messages job={job} />
      {error && (
        <Card>
          <ValueView jobId={id} label="Error" value={error} />
        </Card>
      )}
      <Waterfall job={job} lines={lines} />
      {passages.length > 0 && (
        <Card title="Stream">
          <Stream passages={passages} />
        </Card>
      )}
      <div class="columns">
        {shown.map(
          ([label, value]) =>
            value && (
              <Card key={label}>
                <ValueView jobId={id} label={label} value={value} />
              </Card>
            ),
        )}
      </div>
      {(children.length > 0 || job.steps.some(({ count }) => count)) && (
        <Card title="Children" tools={<a href={href('jobs', { parent: id })}>All children</a>}>
          {children.length > 0 && <JobTable jobs={children} />}
        </Card>
      )}
      {lines.length > 0 && (
        <Card title="Log">
          <LogLines lines={lines} withSteps />
        </Card>
      )}
      {!job.tracked && <TrackingHint tracking="some" />}
    </>
  )
}

function Summary({ job }: { job: JobDetails }) {
  const { id, status, may, batchId, parent, createdAt, finishedAt, replayedAs } = job
  // An untracked job has a page only while its failure is kept.
  const onDone = job.tracked ? undefined : () => navigate('failed')
  const title = (
    <span class="title">
      {job.job} <Status status={job.undoing ? 'undoing' : status} />
    </span>
  )
  const buttons = (
    <>
      {may.retry && <RetryButton job={job} onDone={onDone} />}
      {may.resume && <ResumeButton job={job} onDone={onDone} />}
      {may.replay && <ReplayButton job={job} />}
      {may.cancel && <CancelButton job={job} isRunning={status === 'running'} hasChildren={hasChildren(job)} />}
      {may.forget && <ForgetButton job={job} onDone={onDone} />}
    </>
  )
  return (
    <Card title={title} tools={buttons}>
      <Facts
        facts={{
          Id: <code>{id}</code>,
          Run: job.runId && <code>{job.runId}</code>,
          Queue: job.queue,
          Tenant: job.tenant,
          Key: job.key,
          Tags: job.tags.length > 0 ? <Tags tags={job.tags} /> : undefined,
          Created: <Time at={createdAt} />,
          [status === 'cancelled' ? 'Cancelled' : 'Finished']: finishedAt && <Time at={finishedAt} />,
          'In all': finishedAt && duration(Math.max(0, finishedAt - createdAt)),
          'Waiting for': job.waitingFor,
          Due: job.dueAt && <Time at={job.dueAt} />,
          Reason: job.reason,
          Batch: batchId && <a href={href('batches', { id: batchId })}>{batchId}</a>,
          Parent: parent && (parent.job ? <a href={href('job', { id: parent.id })}>{parent.job}</a> : parent.id),
          'Lambda request': job.requestId,
        }}
      />
      {job.undoing && <p class="note warn">Its steps are being undone, newest first. It then ends as {job.undoing}.</p>}
      {may.resume && <p class="note warn">A workflow has acted on this error, so a plain retry is not safe.</p>}
      {may.forget && !may.retry && !may.resume && (
        <p class="note warn">
          {job.undoOf ? (
            <>
              An undo of <a href={href('job', { id: job.undoOf })}>this workflow</a> failed. Undo that step yourself,
              and then forget this job.
            </>
          ) : (
            'Its steps have been undone, so it can be replayed but not retried.'
          )}
        </p>
      )}
      {job.wasInterrupted && (
        <p class="note warn">
          It was running when it was cancelled. Its signal was aborted, but code that ignores the signal runs on, and
          what it has done is not taken back.
        </p>
      )}
      {replayedAs && (
        <p class="note warn">
          It was replayed <Time at={job.replayedAt} />, as <a href={href('job', { id: replayedAs })}>a new job</a>.
          {(may.retry || may.resume) && ' A retry may do its work twice.'}
        </p>
      )}
      {job.isPartial && (
        <p class="note soft">
          This run is too large to read in one refresh, so some steps, messages or children are left out. A workflow's
          timeline appears once it has all been read.
        </p>
      )}
      {job.encrypted && (
        <p class="note soft">
          This job is encrypted, so its data, progress, result, errors, steps and log are not shown.
        </p>
      )}
    </Card>
  )
}
