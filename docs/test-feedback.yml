name: 测试反馈 Test feedback
description: A run of HarmonyRun that went wrong
title: "[反馈] "
labels: [test-feedback, bug]
body:
  - type: textarea
    id: goal
    attributes:
      label: 情况 What happened
      description: HarmonyRun fills this in.
      render: text
    validations:
      required: true
  - type: textarea
    id: expected
    attributes:
      label: 期望行为 What was expected
  - type: textarea
    id: bundle
    attributes:
      label: 记录 The bundle
      description: 把 feedback_….zip 拖到这里。Drop the zip here. Its screenshots are not masked.
