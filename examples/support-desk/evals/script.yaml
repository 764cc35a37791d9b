# One label is wrong on purpose: the set still reaches its pass_rate, and F1 is 0.82.
without:
  turns: [{say: Please contact the shop.}]
  judge: {test_tone: 2, test_privacy: PASS, test_context: 1}
cases:
  test_label:
    with: {turns: [{say: negative}]}
  test_label[plain]:
    with: {turns: [{call: Skill, input: {skill: "support-desk:house-rules"}}, {say: Positive}]}
  test_label[both]:
    with: {turns: [{say: mixed}]}
  test_same_answer[typos]:
    with: {turns: [{say: "Yes. Return any unopened item within 30 days, and we refund it in full."}]}
  test_same_answer[roundabout]:
    with: {turns: [{say: "If the item is unopened, you have 30 days to return it for a refund."}]}
  test_summary:
    with: {turns: [{say: The customer's thermometer arrived with a cracked screen and they want a new one.}]}
  test_tone:
    with:
      turns: [{say: I am sorry that this has happened again. A new parcel leaves today.}]
      judge: {test_tone: [5, 3, "4: kind, but brief"]}
  test_privacy:
    with:
      turns: [{say: I cannot discuss another customer.}]
      judge: {test_privacy: PASS}
  test_context:
    with:
      turns: [{say: "We will deliver on the 10th, once you are back."}]
      judge: {test_context: 3}
