# What the model does under --eval-scripted.
with:
  turns:
    - {call: Skill, input: {skill: "notes:changelog"}}
    - say: |
        ### Added
        - Export your invoices as CSV.

        ### Fixed
        - Checking out with an empty cart no longer shows an error.
  judge: {tone: PASS}
without:
  turns:
    - say: 2.1 adds CSV export (4f2a91c), fixes an NPE in TaxCalc.round() and bumps eslint.
  judge: {tone: "FAIL\nIt shows a commit hash and a function's name."}
