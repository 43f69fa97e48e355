import { useState } from 'preact/hooks'
import type { JobDetails } from '../../../api.ts'
import { post } from '../../client.ts'
import { type Action, useAction } from '../../components/actions.tsx'
import { Card } from '../../components/basics.tsx'
import { counted } from '../../format.ts'
import { useSession } from '../../session.ts'

/** A form for each key that the run is waiting for. */
export function Answers({ job }: { job: JobDetails }) {
  const keys = job.awaitedKeys
  if (!useSession().mayManage || keys.length === 0) return null
  const notify =
    (key: string) =>
    (data: string): Action =>
    async ({ ask }) => {
      const body = <p>The workflow takes the first notification as its answer, so data cannot be added later.</p>
      if (!data.trim() && !(await ask({ title: `Notify “${key}” without data?`, body, verb: 'Notify without data' })))
        return
      const { waiting } = await post('notify', { key, tenant: job.tenant }, data)
      return `“${key}” was notified, and found ${counted(waiting, 'waiting run')}.`
    }
  return (
    <Card title="Waiting for an answer">
      {keys.map((key) => (
        <DataForm key={key} name={key} verb="Notify" actionFor={notify(key)} />
      ))}
    </Card>
  )
}

interface DataFormProps {
  name: string
  verb: string
  /** `id` stays the same until the text changes, so that a second try after a lost reply can be told from a new text. */
  actionFor(data: string, id: string): Action
}

/** `crypto.randomUUID` is missing from a page that is served over plain HTTP. */
const draftOf = (data: string) => ({ data, id: crypto.getRandomValues(new Uint32Array(4)).join('-') })

export function DataForm({ name, verb, actionFor }: DataFormProps) {
  const [{ data, id }, setDraft] = useState(() => draftOf(''))
  const { isBusy, run } = useAction()
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault()
    run(async (task) => {
      const message = await actionFor(data, id)(task)
      if (message) setDraft(draftOf(''))
      return message
    })
  }
  return (
    <form class="row" onSubmit={onSubmit}>
      {verb === 'Notify' && <code>{name}</code>}
      <input
        class="grow"
        aria-label={`Data for ${name}`}
        placeholder="Data as JSON"
        value={data}
        onInput={({ currentTarget }) => setDraft(draftOf(currentTarget.value))}
      />
      <button type="submit" class="primary" aria-disabled={isBusy}>
        {verb}
      </button>
    </form>
  )
}
