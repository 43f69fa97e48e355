import { Card, Time } from '../components/basics.tsx'
import { List } from '../components/list.tsx'
import { Table } from '../components/table.tsx'

const empty = (
  <>
    There are no schedules. Add one to <code>schedule</code> in the config, or with <code>queue().schedules.set()</code>
    .
  </>
)

export const Schedules = () => (
  <List name="schedules" query={{}} pager={['First', 'Next']} empty={empty}>
    {({ items }) => (
      <Card title="Schedules">
        <Table
          rows={items}
          keyOf={({ source, tenant, name }) => JSON.stringify([source, tenant, name])}
          columns={{
            Name: ({ name, tenant, job, data }) => (
              <div>
                <strong>{name}</strong> <span class="soft">{tenant}</span>
                {job && <code class="preview">{`${job} ${data ?? ''}`}</code>}
              </div>
            ),
            Cron: ({ cron }) => <code>{cron}</code>,
            Zone: ({ timezone }) => timezone,
            Source: ({ source }) => source,
            'Next run': ({ nextAt }) => <Time at={nextAt} />,
          }}
        />
      </Card>
    )}
  </List>
)
