import type { JobDetails } from '../../../api.ts'
import { post } from '../../client.ts'
import { Card, Hint, Time } from '../../components/basics.tsx'
import { Table } from '../../components/table.tsx'
import { useSession } from '../../session.ts'
import { DataForm } from './notify.tsx'

/** The inbox. The messages that were received are the results of their steps in the timeline. */
export function Messages({ job }: { job: JobDetails }) {
  const { id, tenant, unread, hasMoreUnread, may } = job
  const maySend = useSession().mayManage && may.send
  if (!maySend && unread.length === 0) return null
  const send = (data: string, messageId: string) => () =>
    post('send', { id, tenant, messageId }, data).then(() => 'The message was sent.')
  return (
    <Card title="Messages">
      {unread.length > 0 && (
        <Table
          rows={unread.map((message, index) => ({ ...message, index }))}
          keyOf={({ sentAt, index }) => `${sentAt} ${index}`}
          columns={{
            Unread: ({ data }) => <code class="preview">{data ?? 'encrypted'}</code>,
            Sent: ({ sentAt }) => <Time at={sentAt} />,
          }}
        />
      )}
      {hasMoreUnread && <Hint>More are waiting behind these.</Hint>}
      {maySend && <DataForm name="a new message" verb="Send" actionFor={send} />}
    </Card>
  )
}
