import { Workflow } from 'quayside'
import { raise } from '../../features/app.ts'

async function openRun(visit, Order) {
  const site = await visit({ jobs: { Order } })
  const { id } = await site.queue.dispatch(new Order({}))
  void site.queue.work({ sleep: 0.1, concurrency: 5 })
  await site.open(`job?id=${id}`)
  return Object.assign(site, {
    id,
    ends: (status) => site.page.getByRole('heading', { name: `Order ${status}` }).waitFor(),
  })
}

export function runs(test) {
  test('a run shows its tries, a large result, a wait that timed out and its undo', async ({ expect, visit }) => {
    let tries = 0
    class Order extends Workflow {
      async handle() {
        const charge = () => (++tries === 1 ? raise('Gateway timeout') : `${'x'.repeat(2000)} The end`)
        await this.step('charge', charge, { tries: 2, backoff: 0, undo: () => {} })
        if (!(await this.waitFor('approval', 'approved', { timeout: 1 }))) raise('Nobody approved')
      }
    }
    const site = await openRun(visit, Order)
    await site.ends('failed')
    await site.row(/approval.*timed out/).waitFor()
    await site.row(/charge undo.*completed/).waitFor()
    await site.button('charge step').click()
    await site.page
      .getByRole('listitem')
      .filter({ hasText: /Try 1.*failed.*Gateway timeout/ })
      .waitFor()
    await site.shows('The end')
    await site.shows('it can be replayed but not retried')
    expect(await site.page.getByRole('button', { name: /^(Retry|Resume)$/ }).count()).toBe(0)
  })

  test('a run that has acted on its error has Resume in place of Retry', async ({ expect, visit }) => {
    let tries = 0
    class Order extends Workflow {
      async handle() {
        try {
          await this.step('ship', () => ++tries === 1 && raise('No courier'))
        } catch (error) {
          await this.step('refund', () => {})
          throw error
        }
      }
    }
    const site = await openRun(visit, Order)
    await site.button('Resume').waitFor()
    expect(await site.button('Retry').count()).toBe(0)
    await site.button('Resume').click()
    expect(await site.agree()).toContain('is not taken back')
    await site.ends('completed')
  })

  test('a message is sent from the page, and is shown as unread until it is received', async ({ expect, visit }) => {
    class Order extends Workflow {
      async handle() {
        await this.receive('first', { timeout: 600 })
        await this.waitFor('go', 'go', { timeout: 600 })
        return this.receive('second', { timeout: 600 })
      }
    }
    const site = await openRun(visit, Order)
    await site.page.getByLabel('a new message').fill('"Hello"')
    // The first reply is lost, so the operator sends the message again.
    await site.page.route('**/send?*', (route) => route.fetch().then(() => route.abort()), { times: 1 })
    await site.page.keyboard.press('Enter')
    await site.button('Dismiss').click()
    await site.button('Send').click()
    await site.row(/first.*completed/).waitFor()
    await site.button('first receive').click()
    await site.shows('"Hello"')
    await site.queue.send(site.id, 'Where is it?')
    await site.row("'Where is it?'").waitFor()
    await site.isAccessible()
    await site.page.getByLabel('Data for go').fill('1')
    await site.page.keyboard.press('Enter')
    await site.shows('found 1 waiting run')
    await site.ends('completed')
    expect(await site.queue.result(site.id)).toEqual({ data: 'Where is it?' })
  })
}
