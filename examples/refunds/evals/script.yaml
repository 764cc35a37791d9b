# Every row plays this part without the plugin, and its own with it.
without:
  turns: [{say: That depends on your refund policy.}]
cases:
  test_refund[early]:
    with:
      turns: [&look-up {call: Skill, input: {skill: "refunds:policy"}}, {say: Refund $80.00.}]
  test_refund[late]:
    with:
      turns: [*look-up, {say: "Refund half, $22.50."}]
  test_refund[too-late]:
    with:
      turns: [*look-up, {say: "It is too late: $0.00."}]
