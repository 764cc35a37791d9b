with:
  turns:
    - {call: Skill, input: {skill: "refunds:policy"}}
    - call: Write
      input: {file_path: report.json, content: '{"refunds": {"A": 40, "B": 15}, "total": 55}'}
    - say: The refunds come to $55.00.
without:
  turns:
    - call: Write
      input: {file_path: report.json, content: '{"refunds": {"A": 40, "B": 30}, "total": 70}'}
    - say: The refunds come to $70.
