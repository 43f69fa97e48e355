import { jobClass, raise } from '../../features/app.ts'
import { isFullSize } from '../../support/size.ts'
import { times } from '../../support/times.ts'

const Charge = jobClass(({ data }) => raise(data.error))

async function fail({ queue, work }, errors) {
  await queue.dispatchMany(errors.map((error, n) => new Charge({ error, n })))
  await work(errors.length)
}

const errorsLeft = async ({ queue }) => (await queue.failed.list({ limit: 1000 })).items.map((it) => it.error.message)

export function failures(test) {
  test('Retry all on a group takes that group and no other', async ({ expect, visit }) => {
    const [plain, stolen] = isFullSize ? [300, 150] : [30, 15]
    const site = await visit({ jobs: { Charge } })
    const others = times(stolen, () => 'Payment failed: card stolen')
    await fail(site, [...times(plain, () => 'Payment failed'), ...others, ''])
    await site.open('failed')
    await site.link('Error: Payment failed').click()
    await site.button(`Retry all ${plain}`).click()
    await site.agree()
    await site.shows(`${plain} jobs retried`)

    await site.link('Remove this filter').click()
    await site.link('Error:').click()
    await site.button('Forget all 1').click()
    await site.agree()
    await site.shows('1 job forgotten')
    expect(await errorsLeft(site)).toEqual(others)
  })

  test("Retry all on a batch's failures counts the skipped members that it runs too", async ({ expect, visit }) => {
    const site = await visit({ jobs: { Charge } })
    const { id } = await site.queue.batch(times(4, (n) => new Charge({ error: 'Declined', n }))).dispatch()
    await site.queue.work({ maxJobs: 1 })
    await site.work(3)
    await site.open(`failed?batch=${id}`)
    await site.button('Retry all 1').click()
    expect(await site.agree()).toContain('1 failed job and 3 skipped jobs')
    await site.shows('4 jobs retried.')
  })

  test('failures appear by themselves, grouped by status and service but not by id', async ({ expect, visit }) => {
    const site = await visit({ jobs: { Charge } })
    await site.open('failed')
    await site.shows('No job has failed')
    const orders = [7, 402, 429].map((id) => `Timeout on order ${id}`)
    await fail(site, ['Stripe said 402', 'Stripe said 429', 'S3 is down', 'EC2 is down', ...orders])
    await site.button('Retry all 7').waitFor()
    const groups = await site.page.locator('section', { hasText: 'By error' }).getByRole('link').allTextContents()
    expect(groups.map((it) => it.replace('Error: ', '')).sort()).toEqual([
      'EC2 is down',
      'S3 is down',
      'Stripe said 402',
      'Stripe said 429',
      'Timeout on order #',
    ])
  })

  test('a double click retries one job, and quick clicks on three rows retry three', async ({ expect, visit }) => {
    const site = await visit({ jobs: { Charge } })
    await fail(site, ['a', 'b', 'c', 'd', 'e'])
    await site.open('failed')
    const retryOf = (error) => site.button('Retry', site.row(`error: '${error}'`))
    await retryOf('a').dblclick()
    await site.button('Retry all 4').waitFor()

    const allSent = Promise.withResolvers()
    await site.page.route('**/retry?*', (route) => allSent.promise.then(() => route.continue()))
    for (const error of ['b', 'c', 'd']) await retryOf(error).click()
    allSent.resolve()
    await site.button('Retry all 1').waitFor()
    await site.pointAway()
    expect(await errorsLeft(site)).toEqual(['e'])
  })

  test('rows hold still under the pointer, and the dialog says which job it is about', async ({ expect, visit }) => {
    const site = await visit({ jobs: { Charge } })
    await fail(site, ['Declined'])
    const [{ id }] = (await site.queue.failed.list()).items
    await site.open('failed')
    await site.button('Forget').hover()
    await fail(site, ['Another error, which adds a group above'])
    await site.button('Forget all 2').waitFor()
    await site.page.mouse.down()
    await site.page.mouse.up()
    await site.dialog.waitFor()
    await site.isAccessible()
    expect(await site.agree()).toMatch(new RegExp(`Forget this Charge.*Declined.*${id}`, 's'))
    await site.shows('Charge was forgotten')
    await site.pointAway()
    await site.button('Forget').click()
    await site.page.keyboard.press('Escape')
    await site.settles()
    expect(await errorsLeft(site)).toEqual(['Another error, which adds a group above'])
  })

  test('a job that was replayed says so, and Retry warns that it may do its work twice', async ({ expect, visit }) => {
    const site = await visit({ jobs: { Charge } })
    await fail(site, ['Declined'])
    await site.open('failed')
    await site.link('Charge').click()
    await site.button('Replay').click()
    await site.agree()
    await site.shows('dispatched again')
    await site.page.goBack()
    await site.shows('It was replayed')
    await site.link('Failed').click()
    await site.button('Retry', site.row('replayed')).click()
    expect(await site.agree()).toContain('This may do its work twice')
    await site.shows('Charge was sent again')
  })

  test('Retry all shows its progress, and cannot be started twice', async ({ expect, visit }) => {
    const total = isFullSize ? 20_000 : 120
    const site = await visit({ jobs: { Charge } })
    await fail(
      site,
      times(total, () => 'Declined'),
    )
    // Time passes with each job, so the action takes several requests on any machine.
    if (!isFullSize) site.queue.on('job.queued', () => (site.skewMs += 10))
    const secondPart = Promise.withResolvers()
    let parts = 0
    await site.page.route('**/retry-all?*', async (route) => {
      if (++parts === 2) await secondPart.promise
      await route.continue()
    })
    await site.open('failed')
    const button = site.page.getByRole('button', { name: 'Retry all' })
    await button.click()
    const all = total.toLocaleString('en')
    expect(await site.agree()).toContain(`Retry ${all} failed jobs?`)
    await site.shows(new RegExp(`Retrying: [1-9][\\d,]* of ${all}`))
    expect(await button.isDisabled()).toBe(true)
    secondPart.resolve()
    await site.page.getByText(`${all} jobs retried`).waitFor({ timeout: 0 })
    expect(await errorsLeft(site)).toEqual([])
  })

  test('a failure is read and retried by keyboard, and its markup stays text', async ({ expect, visit }) => {
    const markup = '<img src=x onerror=alert(1)>'
    const site = await visit({ jobs: { Charge } })
    await fail(site, [markup])
    await site.open('failed')
    await site.link('Charge').press('Enter')
    await site.page.getByRole('heading', { name: 'Data' }).waitFor()
    await site.shows(`"error": "${markup}"`)
    expect(await site.page.locator('img').count()).toBe(0)
    await site.isAccessible()
    await site.button('Retry').press('Enter')
    await site.button('Retry job').press('Enter')
    await site.shows('Charge was sent again')
    // The job is not tracked, so its page is gone.
    await site.shows('No job has failed')
    expect(await errorsLeft(site)).toEqual([])
  })

  test('failures are paged and searched, each under a URL of its own, and Back returns to the same place', async ({
    expect,
    visit,
  }) => {
    const site = await visit({ jobs: { Charge } })
    await fail(
      site,
      times(30, (n) => (n < 27 ? `Timeout on order ${n}` : 'Declined')),
    )
    await site.open('failed')
    await site.page.getByLabel('Text in the error').fill(' timeout')
    await site.page.keyboard.press('Enter')
    await site.button('Forget all 27').waitFor()
    const last = site.page.getByRole('link', { name: 'Charge' }).last()
    await last.scrollIntoViewIfNeeded()
    const scrolled = () => site.page.evaluate(() => scrollY)
    const place = await scrolled()
    expect(place).toBeGreaterThan(500)
    await last.click()
    await site.page.getByRole('heading', { name: 'Data' }).waitFor()
    await site.page.goBack()
    await site.button('Forget all 27').waitFor()
    expect(await scrolled()).toBe(place)
    await site.link('Older').click()
    await site.page.reload()
    await site.link('Newest').waitFor()
    expect(await site.page.getByRole('button', { name: 'Retry', exact: true }).count()).toBe(2)
  })
}
