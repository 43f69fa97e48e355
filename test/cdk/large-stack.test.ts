import { RemovalPolicy } from 'aws-cdk-lib'
import { Template } from 'aws-cdk-lib/assertions'
import { ManagedPolicy, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam'
import { Key } from 'aws-cdk-lib/aws-kms'
import { AwsSolutionsChecks } from 'cdk-nag'
import { describe, expect, test } from 'vitest'
import { times } from '../support/times.ts'
import { createFunction, createJobQueue } from './project.ts'
import { allowedTo, find, grantsOf, ofType, policiesOf, resolve, statementsOf } from './template.ts'

const NAMES = ['default', ...times(39, (index) => `customer-notifications-${index}`)]
const GRANTS = { Sender: 'grantSend', Dispatcher: 'grantDispatch', Poller: 'grantWork', Operator: 'grantOperate' }
const ROLES = ['JobsWorkerRole', 'JobsDeadLetterRole', 'JobsTickRole', ...Object.keys(GRANTS)]

const { stack, jobs } = createJobQueue((stack) => ({
  queues: Object.fromEntries(NAMES.map((name) => [name, {}])),
  encryptionKey: new Key(stack, 'Key', { enableKeyRotation: true }),
}))
for (const [id, grant] of Object.entries(GRANTS)) {
  const role = new Role(stack, id, { assumedBy: new ServicePrincipal('lambda.amazonaws.com') })
  jobs[grant](id === 'Sender' ? createFunction(stack, 'Api', { role, memorySize: 1024 }) : role)
}
const template = Template.fromStack(stack).toJSON()

/** The size of a part of the template, if every reference became the longest ARN that a queue can have. */
const longestSize = (part) =>
  JSON.stringify(resolve(part, (id) => 'x'.repeat(id.startsWith('AWS::') ? 14 : /From/.test(id) ? 36 : 120))).length

describe('a stack of 40 queues', () => {
  test("is within CloudFormation's limits", () => {
    expect(Object.keys(template.Resources).length).toBeLessThan(500)
    expect(JSON.stringify(template, null, 1).length).toBeLessThan(1_000_000)
  })

  test.for(ROLES)("gives %s every queue, within IAM's limits", (role) => {
    expect(allowedTo(template, role, 'sqs:SendMessage')).toHaveLength(40)
    const policies = policiesOf(template, role)
    expect(policies.length).toBeLessThanOrEqual(10)
    for (const { Type, Properties } of policies) {
      expect(longestSize(Properties.PolicyDocument)).toBeLessThan(Type === 'AWS::IAM::Policy' ? 10_240 : 6144)
    }
  })

  test.for([
    ['JobsWorker', 'JobsWorkerRole', 'JobsCatalog'],
    ['JobsTick', 'JobsTickRole', 'JobsCatalogWithMappings'],
    ['Api', 'Sender', 'JobsCatalog'],
  ])('points %s at a catalog that it may read', ([name, role, catalog]) => {
    const { Variables } = find(template, name).Environment
    expect(longestSize(Variables)).toBeLessThan(1024)
    const { id, SecretString } = find(template, catalog)
    expect(JSON.parse(resolve(Variables, String).QUAYSIDE_RESOURCES).catalog).toBe(id)
    expect(Object.keys(JSON.parse(resolve(SecretString, String)).queues)).toEqual(NAMES)
    expect(allowedTo(template, role, 'secretsmanager:GetSecretValue')).toContain(catalog)
  })

  test('has no widget with more than 100 alarms', () => {
    const { widgets } = JSON.parse(resolve(find(template, 'JobsDashboard').DashboardBody, String))
    expect(Math.max(...widgets.map(({ properties }) => properties.alarms?.length ?? 0))).toBe(100)
  })

  test('has no finding of cdk-nag, with its key and every grant', () => {
    const { violations } = new AwsSolutionsChecks().validateScope(stack)
    // The test's own function has a pinned runtime.
    expect(violations.map(({ ruleName }) => ruleName).filter((it) => it !== 'AwsSolutions-L1')).toEqual([])
  })
})

test('a sender may read nothing but the names of the queues', () => {
  const reads = grantsOf(template, 'Sender').filter(({ action }) => /Get|Query|Scan|List|Receive|Describe/.test(action))
  expect(reads).toEqual([
    { action: 'secretsmanager:GetSecretValue', resource: `<${find(template, 'JobsCatalog').id}>` },
  ])
})

describe('a customer-managed key', () => {
  const { id, KeyPolicy } = find(template, 'Key')

  test.for(['AWS::SQS::Queue', 'AWS::DynamoDB::Table', 'AWS::S3::Bucket', 'AWS::Logs::LogGroup'])(
    'encrypts every %s',
    (type) => {
      expect(new Set(ofType(template, type).map((it) => JSON.stringify(it).includes(id)))).toEqual(new Set([true]))
    },
  )

  test('may be used by CloudWatch Logs, and by each role only through a service', () => {
    expect(resolve(KeyPolicy, String).Statement.map(({ Principal }) => Principal.Service)).toContain(
      'logs.AWS::Region.AWS::URLSuffix',
    )
    for (const role of ROLES) {
      expect(statementsOf(template, role).filter(({ Action }) => String(Action).includes('kms:'))).toMatchObject([
        {
          Action: ['kms:Decrypt', 'kms:GenerateDataKey'],
          Condition: { StringLike: { 'kms:ViaService': expect.anything() } },
        },
      ])
    }
  })
})

test('a permissions boundary is on every role, including the one that empties the bucket', () => {
  const { stack } = createJobQueue((stack) => ({
    queues: { default: {}, video: { timeout: 600 } },
    removalPolicy: RemovalPolicy.DESTROY,
    permissionsBoundary: ManagedPolicy.fromManagedPolicyArn(
      stack,
      'Boundary',
      'arn:aws:iam::123456789012:policy/boundary',
    ),
  }))
  const roles = ofType(Template.fromStack(stack).toJSON(), 'AWS::IAM::Role')
  expect(roles.map(({ Properties }) => Properties.PermissionsBoundary)).toEqual(
    Array(5).fill('arn:aws:iam::123456789012:policy/boundary'),
  )
})
