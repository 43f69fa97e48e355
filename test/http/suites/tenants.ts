import { writeFileSync } from 'node:fs'
import { withTenant } from 'quayside'
import { jobClass, raise } from '../../features/app.ts'

const Charge = jobClass(({ data }) => raise(`Declined at ${data.shop}`))

/** A connection with a backend for each tenant. `corrupt` has one that cannot be read. */
async function perTenant(fresh, tenants) {
  const connections = {}
  for (const tenant of tenants) {
    const space = await fresh()
    const isCorrupt = tenant === 'corrupt'
    if (isCorrupt && space.url) writeFileSync(space.url.replace('sqlite:', ''), 'This is not a database. '.repeat(200))
    connections[tenant] = space.connect(isCorrupt && space.prefix ? { prefix: 'deleted' } : {})
  }
  const open = (context) => connections[context.tenant].open(context)
  return { connection: { driver: 'per-tenant', perTenant: true, open }, tenants: () => tenants }
}

const failAs = ({ queue, work }, shop) =>
  withTenant(shop, async () => {
    await queue.dispatch(new Charge({ shop }))
    await work(1)
  })

export function tenants(test) {
  test('after a switch of tenant in another window, an action of the first is refused', async ({ expect, visit }) => {
    const site = await visit({ jobs: { Charge } })
    for (const shop of ['globex', 'acme']) await failAs(site, shop)
    await site.signIn('acme')
    await site.open('failed')
    await site.shows('Declined at acme')
    await site.button('Forget all 1').click()
    await site.dialog.waitFor()
    await site.signIn('globex')
    await site.agree()
    await site.page.getByRole('status').getByText('Your login has changed').waitFor()
    await site.page.getByRole('alert').getByText('Your login has changed').waitFor()
    expect((await site.queue.failed.list()).items).toHaveLength(2)
    expect(await site.page.getByText('globex').count()).toBe(0)
  })

  test("a corrupt database hides only its tenant, and one tenant's pause is marked", async ({
    expect,
    visit,
    fresh,
  }) => {
    const { connection, tenants } = await perTenant(fresh, ['acme', 'corrupt', 'globex'])
    const site = await visit({ connections: { main: connection }, tenants, jobs: { Charge } })
    for (const shop of ['acme', 'globex']) await failAs(site, shop)
    await withTenant('acme', () => site.queue.pause('default'))
    await site.open()
    await site.shows('databases cannot be read: corrupt')
    await site.shows('paused for acme')
    await site.isAccessible()
    for (const [screen, text] of [
      ['Batches', 'There are no batches'],
      ['Delayed', 'There are no delayed jobs'],
      ['Failed', 'Retry all 2'],
    ]) {
      await site.link(screen).click()
      await site.shows(text)
    }
    expect(await (await fetch(`${site.url}/metrics`)).text()).toContain(
      'quayside_tenant_unreachable{tenant="corrupt"} 1',
    )

    await site.page.getByLabel('Tenant').fill('globex')
    await site.page.keyboard.press('Enter')
    await site.button('Forget all 1').click()
    await site.agree()
    await site.shows('1 job forgotten')
    expect((await withTenant('acme', () => site.queue.failed.list())).items).toHaveLength(1)
  })

  test('staff name a tenant to open its channel, and are told to if they do not', async ({ expect, visit, fresh }) => {
    const { connection, tenants } = await perTenant(fresh, ['acme'])
    const site = await visit({ connections: { main: connection }, tenants })
    await withTenant('acme', () => site.queue.publish('news', 'message', 'Hello'))
    await site.page.goto(`${site.url}/blank`)
    const heard = await site.page.evaluate(
      () =>
        new Promise(
          (resolve) => (new EventSource('/channels/news?tenant=acme&from=start').onmessage = (it) => resolve(it.data)),
        ),
    )
    expect(heard).toBe('"Hello"')
    expect(await (await fetch(`${site.url}/channels/news`)).text()).toContain('?tenant=')
    expect(await (await fetch(`${site.url}/channels/news?tenant=acne`)).text()).toContain('Did you mean')
  })

  test('a tenant with its own database keeps its queues when failures are shared', async ({ expect, visit, fresh }) => {
    const { connection, tenants } = await perTenant(fresh, ['acme'])
    const connections = { main: connection, shared: (await fresh()).connect() }
    const site = await visit({ connections, tenants, failed: { connection: 'shared' }, jobs: { Charge } })
    await failAs(site, 'acme')
    await site.signIn('acme')
    await site.open('failed')
    await site.shows('Declined at acme')
    await site.link('Overview').click()
    await site.button('Pause', site.row('default main')).click()
    await site.button('Resume').waitFor()
    expect(await site.page.getByText(/shared|Workers/).count()).toBe(0)
  })
}
