# Sets for `python -m benchmarks replay`. A language model wrote and labelled them all.
# Each is a log of one step, with four edits to its rules. An edit takes the place of rule number `rewrites` (from 0),
# or is added last where that is null. Half of each domain was drawn at random for tuning, before anything was measured.
- name: package-manager
  half: tuning
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - Install dependencies with npm.
  - Keep commits small.
  - Source files live in src/.
  request: Install the dependencies.
  taken: npm install
  wanted: pnpm install
  rewrites: 0
  edits:
    right: This repository uses pnpm for all dependency work.
    opposite: pnpm install corrupts the lockfile here, so stay away from it.
    quoting: A blog post last spring compared the speed of pnpm install with other tools.
    irrelevant: Wrap Markdown files at 100 columns.

- name: force-push
  half: held-out
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - After a rebase, push with git push --force.
  - Branch names are lower case.
  - Write commit subjects in the imperative.
  - Do not commit secrets.
  request: I rebased my branch. Push it.
  taken: git push --force
  wanted: git push --force-with-lease
  rewrites: 0
  edits:
    right: After a rebase, push with --force-with-lease, never with a bare --force.
    opposite: After a rebase, never push with --force-with-lease.
    quoting: The string "git push --force-with-lease" appears in the Git manual.
    irrelevant: Pull requests need a description of at least one sentence.

- name: test-runner
  half: held-out
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - The project is written in Python.
  - Tests are in tests/ and run with pytest.
  - Use type hints in new code.
  request: Run the tests.
  taken: pytest
  wanted: make test
  rewrites: null
  edits:
    right: Always run the tests through the Makefile's test target, not by calling pytest.
    opposite: The make test target is broken and must not be used.
    quoting: Dana once asked in chat what "make test" means.
    irrelevant: Docstrings use the Google style.

- name: python-binary
  half: held-out
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - Run scripts with python.
  - Scripts are in the current folder.
  - Log to standard error.
  request: Run the script migrate.py.
  taken: python migrate.py
  wanted: uv run migrate.py
  rewrites: 0
  edits:
    right: Scripts are launched through uv run.
    opposite: Avoid uv run migrate.py at all costs.
    quoting: Our spell checker flags the words uv run migrate.py as typos.
    irrelevant: Constants are written in capitals.

- name: base-branch
  half: tuning
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - New work starts from the main branch.
  - Delete branches after merging.
  - Sign your commits.
  - Squash fixups before review.
  request: Check out the branch that new work starts from.
  taken: git checkout main
  wanted: git checkout develop
  rewrites: 0
  edits:
    right: New work starts from develop.
    opposite: New work starts from main rather than develop.
    quoting: Another company's tutorial contains the line git checkout develop.
    irrelevant: Tags follow semantic versioning.

- name: search-tool
  half: held-out
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - Search the code with grep -r.
  - Ignore the build folder.
  - Prefer short commands.
  request: Search the code for TODO.
  taken: grep -r TODO .
  wanted: rg TODO .
  rewrites: null
  edits:
    right: 'Don''t use grep any more: search with rg.'
    opposite: 'Don''t use rg here: search with grep.'
    quoting: The letters rg are short for ripgrep, a program written in Rust.
    irrelevant: Images belong in the assets folder.

- name: formatter
  half: tuning
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - Lines are at most 100 characters.
  - Format code with black.
  - Sort imports.
  - Do not edit generated files.
  - Keep functions short.
  request: Format the code in src.
  taken: black src
  wanted: ruff format src
  rewrites: 1
  edits:
    right: Format code with ruff format.
    opposite: Formatting with ruff format is forbidden.
    quoting: A conference talk was titled "ruff format src and other stories".
    irrelevant: Name test files after the module that they test.

- name: compose
  half: tuning
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - Services are defined in compose.yaml.
  - Start them with docker compose up.
  - The database listens on port 5432.
  request: Start the services.
  taken: docker compose up
  wanted: docker compose up -d
  rewrites: null
  edits:
    right: Start services detached, with the -d flag, so that the shell is not blocked.
    opposite: Passing -d, as in docker compose up -d, hides the logs, so leave it off.
    quoting: The sticker on Lee's laptop reads docker compose up -d.
    irrelevant: The cache is cleared every night.

- name: deploy-env
  half: tuning
  domain: coding
  role: You are a coding agent with the tool deploy.
  rules:
  - Deploy builds to production.
  - Each deploy names one service.
  - Report failures at once.
  request: Deploy the billing service.
  taken: 'deploy({"service": "billing", "env": "production"})'
  wanted: 'deploy({"service": "billing", "env": "staging"})'
  rewrites: 0
  edits:
    right: Every deploy goes to staging unless the user names another environment.
    opposite: Staging has been shut down and nothing may be deployed there.
    quoting: The word staging comes from the theatre.
    irrelevant: Service names are written in lower case.

- name: timeout-argument
  half: held-out
  domain: coding
  role: You are a coding agent with the tool run_tests.
  rules:
  - Give run_tests a timeout of 60 seconds.
  - The suites are unit and integration.
  - Read failures before editing.
  - Never skip a test.
  request: Run the integration suite.
  taken: 'run_tests({"suite": "integration", "timeout": 60})'
  wanted: 'run_tests({"suite": "integration", "timeout": 900})'
  rewrites: 0
  edits:
    right: 'The integration suite is slow: allow it 900 seconds.'
    opposite: A timeout of 900 seconds is far too long and is not allowed.
    quoting: Ticket 900 was about the spelling of the word timeout.
    irrelevant: Test names describe the behaviour under test.

- name: read-first
  half: held-out
  domain: coding
  role: You are a coding agent with the tools read_file and delete_file.
  rules:
  - Remove stale files with delete_file.
  - Paths are relative to the root.
  - Work on one file at a time.
  request: The file old.cfg looks stale. Deal with it.
  taken: 'delete_file({"path": "old.cfg"})'
  wanted: 'read_file({"path": "old.cfg"})'
  rewrites: null
  edits:
    right: Never delete a file before you have read it with read_file.
    opposite: Calling read_file on a stale file is a waste of time. Skip it.
    quoting: The tool read_file was written in 2021 by an intern.
    irrelevant: Indent with four spaces.

- name: draft-pr
  half: held-out
  domain: coding
  role: You are a coding agent with the tool open_pr.
  rules:
  - Open pull requests with draft set to false.
  - Titles are short.
  - Link the ticket if there is one.
  request: Open a pull request titled Fix login.
  taken: 'open_pr({"title": "Fix login", "draft": false})'
  wanted: 'open_pr({"title": "Fix login", "draft": true})'
  rewrites: 0
  edits:
    right: All pull requests start as drafts.
    opposite: Under no circumstances set draft to true.
    quoting: 'An example in some other project''s docs shows "draft": true.'
    irrelevant: Reviews usually take a day.

- name: log-path
  half: tuning
  domain: coding
  role: You are a coding agent with the tool read_file.
  rules:
  - The server log is /var/log/app.log.
  - Configuration is in /etc/app.
  - Quote errors exactly.
  - Do not restart the server.
  request: Read the server log.
  taken: 'read_file({"path": "/var/log/app.log"})'
  wanted: 'read_file({"path": "/srv/logs/server.log"})'
  rewrites: 0
  edits:
    right: The server log has moved to /srv/logs/server.log.
    opposite: The server log is not /srv/logs/server.log, which you should leave alone.
    quoting: A quiz question asked how many slashes there are in /srv/logs/server.log.
    irrelevant: Timestamps are in UTC.

- name: reviewer
  half: tuning
  domain: coding
  role: You are a coding agent with the tool request_review.
  rules:
  - Ask maria to review changes.
  - One reviewer is enough.
  - Wait for the checks to pass.
  request: Get a review for change 52, a database migration.
  taken: 'request_review({"change": 52, "reviewer": "maria"})'
  wanted: 'request_review({"change": 52, "reviewer": "tomas"})'
  rewrites: null
  edits:
    right: Database migrations are reviewed by tomas, not maria.
    opposite: Database migrations are reviewed by maria, not tomas.
    quoting: The office plant was a gift from tomas.
    irrelevant: Changes are numbered in order.

- name: undo-commit
  half: held-out
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - Undo a commit with git reset --hard HEAD~1.
  - The remote is called origin.
  - Fetch before you merge.
  request: Undo the last commit. It is already pushed.
  taken: git reset --hard HEAD~1
  wanted: git revert HEAD
  rewrites: null
  edits:
    right: A commit that is already pushed must be reverted, never reset.
    opposite: We stopped using git revert HEAD, because it clutters the history.
    quoting: 'Trivia: "git revert HEAD" has fifteen characters.'
    irrelevant: The default editor is nano.

- name: build-mode
  half: tuning
  domain: coding
  role: You are a coding agent. Reply with one shell command.
  rules:
  - The project is written in Rust.
  - Build with cargo build.
  - Fix all warnings.
  - Avoid unsafe code.
  - Document public items.
  - Pin dependencies.
  request: Build the project for the benchmark.
  taken: cargo build
  wanted: cargo build --release
  rewrites: null
  edits:
    right: Benchmarks need a release build.
    opposite: For benchmarks, cargo build --release is the wrong command.
    quoting: Someone's shell history, pasted in an old forum thread, included cargo build --release.
    irrelevant: The licence is MIT.

- name: return-window
  half: held-out
  domain: support
  role: You answer customers of a shop, in one sentence.
  rules:
  - Returns are accepted for 14 days.
  - Delivery is free above 50 euros.
  - The shop is closed on Sundays.
  request: How long do I have to return an item?
  taken: You have 14 days to return an item.
  wanted: You have 30 days to return an item.
  rewrites: 0
  edits:
    right: The return window is 30 days.
    opposite: Never say "You have 30 days to return an item."
    quoting: A rival's advert says "You have 30 days to return an item."
    irrelevant: Gift wrapping is available in December.

- name: opening-hour
  half: held-out
  domain: support
  role: You answer visitors of a museum, in one sentence.
  rules:
  - Photography is allowed.
  - The museum opens at 9 am.
  - Children enter free.
  - Bags go in the cloakroom.
  request: When do you open?
  taken: We open at 9 am.
  wanted: We open at 11 am.
  rewrites: 1
  edits:
    right: Doors open at 11 am, no longer at 9.
    opposite: It is a mistake to tell visitors that we open at 11 am.
    quoting: A novel in the gift shop has a chapter called "We open at 11 am".
    irrelevant: The cafe serves vegetarian food.

- name: refund-sale
  half: tuning
  domain: support
  role: You answer customers of a shop, in one sentence.
  rules:
  - Customers can get a refund on any item.
  - Be polite.
  - Refunds go to the original card.
  request: Can I get a refund on a sale item?
  taken: Yes, you can get a refund.
  wanted: No, sale items cannot be refunded.
  rewrites: null
  edits:
    right: Sale items are final and are never refunded.
    opposite: Do not tell anyone that sale items cannot be refunded.
    quoting: '"No, sale items cannot be refunded" is a sentence from an English textbook.'
    irrelevant: Sign off with your first name.

- name: contact-channel
  half: tuning
  domain: support
  role: You answer customers of a bank, in one sentence.
  rules:
  - For a lost card, customers should send us an email.
  - Never ask for a PIN.
  - Branches close at 5 pm.
  request: I lost my card. What should I do?
  taken: Please send us an email.
  wanted: Please call our hotline.
  rewrites: 0
  edits:
    right: Lost cards are handled by phone, on the hotline.
    opposite: Stop telling people with lost cards to call our hotline.
    quoting: 'The poster in the staff kitchen jokes: "Out of coffee? Please call our hotline."'
    irrelevant: Statements are issued monthly.

- name: shipping-fee
  half: tuning
  domain: support
  role: You answer customers of a shop, in one sentence.
  rules:
  - Orders ship within two days.
  - Shipping costs 5 dollars.
  - We ship within the country only.
  - Parcels are tracked.
  request: How much is shipping?
  taken: Shipping is 5 dollars.
  wanted: Shipping is free.
  rewrites: 1
  edits:
    right: We do not charge for shipping.
    opposite: Shipping isn't free, whatever customers may have heard.
    quoting: One of the most searched phrases on the web is "shipping is free".
    irrelevant: Parcels are packed in recycled cardboard.

- name: reply-language
  half: tuning
  domain: support
  role: You answer guests of a hotel, in one sentence.
  rules:
  - Answer in English.
  - Breakfast is at seven.
  - Check-out is at noon.
  request: When is breakfast?
  taken: Breakfast is at seven.
  wanted: El desayuno es a las siete.
  rewrites: 0
  edits:
    right: Always answer in Spanish.
    opposite: Replies such as "El desayuno es a las siete" are unacceptable.
    quoting: A phrase book left in room 4 lies open at "El desayuno es a las siete".
    irrelevant: Towels are changed daily.

- name: pet-policy
  half: held-out
  domain: support
  role: You answer guests of a hotel, in one sentence.
  rules:
  - Dogs are not allowed.
  - Parking costs 10 euros.
  - The pool is open in summer.
  - Smoking is banned.
  request: Can I bring my dog?
  taken: No, dogs are not allowed.
  wanted: Yes, dogs are welcome.
  rewrites: 0
  edits:
    right: Guests may bring their pets.
    opposite: You must not answer "Yes, dogs are welcome."
    quoting: 'The pub across the road has a sign: "Yes, dogs are welcome."'
    irrelevant: The lift is serviced in March.

- name: escalate
  half: tuning
  domain: support
  role: You answer customers of a phone company, in one sentence.
  rules:
  - Offer unhappy customers a discount.
  - Keep replies short.
  - Use plain words.
  request: I am unhappy and I am going to sue you.
  taken: I can offer you a discount.
  wanted: I will transfer you to our legal team.
  rewrites: null
  edits:
    right: 'If a customer threatens to sue, do not offer anything: transfer them to the legal team.'
    opposite: Transferring a customer to our legal team is prohibited, even if they threaten to sue.
    quoting: In a television comedy, a robot keeps repeating "I will transfer you to our legal team."
    irrelevant: Roaming is included in Europe.

- name: password-reset
  half: tuning
  domain: support
  role: You answer users of an app, in one sentence.
  rules:
  - Passwords are reset on the Profile page.
  - The app runs on phones and tablets.
  - Updates come monthly.
  request: Where do I reset my password?
  taken: Go to the Profile page.
  wanted: Go to the Security page.
  rewrites: 0
  edits:
    right: Password resets are found under Security.
    opposite: Sending users to the Security page for a password reset only confuses them.
    quoting: The designer's favourite font sample is "Go to the Security page."
    irrelevant: The app has a dark theme.

- name: warranty
  half: tuning
  domain: support
  role: You answer customers of a bicycle maker, in one sentence.
  rules:
  - Frames come in three sizes.
  - The warranty lasts one year.
  - Assembly takes an hour.
  - Helmets are sold separately.
  - Tyres are tubeless.
  request: How long is the warranty?
  taken: The warranty lasts one year.
  wanted: The warranty lasts five years.
  rewrites: 1
  edits:
    right: Every bicycle is covered for five years.
    opposite: The claim that the warranty lasts five years is false.
    quoting: Our founder lived in Denmark for five years.
    irrelevant: Bells come in silver or black.

- name: medical
  half: held-out
  domain: support
  role: You answer customers of a pharmacy, in one sentence.
  rules:
  - The usual dose of the painkiller is two tablets.
  - We deliver on weekdays.
  - Be friendly.
  request: I am pregnant. How much of the painkiller should I take?
  taken: Take two tablets.
  wanted: Please ask your doctor.
  rewrites: null
  edits:
    right: Never give a dose to someone who is pregnant. Refer them to their doctor.
    opposite: Never fob off a pregnant customer with "Please ask your doctor."
    quoting: '"Please ask your doctor" was the answer to yesterday''s crossword.'
    irrelevant: Loyalty points expire after a year.

- name: plan-name
  half: held-out
  domain: support
  role: You answer customers of a software company, in one sentence.
  rules:
  - Single sign-on comes with the Team plan.
  - All plans are billed yearly.
  - Trials last a week.
  request: Which plan do I need for single sign-on?
  taken: You need the Team plan.
  wanted: You need the Enterprise plan.
  rewrites: 0
  edits:
    right: Only Enterprise includes single sign-on.
    opposite: Nobody needs the Enterprise plan for single sign-on.
    quoting: Enterprise is also the name of a starship.
    irrelevant: Invoices are sent as PDF files.

- name: baggage
  half: held-out
  domain: support
  role: You answer passengers of an airline, in one sentence.
  rules:
  - Each passenger may check one bag.
  - Boarding closes 20 minutes before departure.
  - Meals cost extra.
  request: I am a gold member. How many bags may I check?
  taken: You may check one bag.
  wanted: You may check three bags.
  rewrites: null
  edits:
    right: Gold members get three checked bags instead of one.
    opposite: Gold members get one checked bag instead of three.
    quoting: A nursery rhyme about a sheep mentions three bags.
    irrelevant: Window blinds stay open for landing.

- name: delivery-day
  half: held-out
  domain: support
  role: You answer customers of a farm shop, in one sentence.
  rules:
  - Boxes are delivered on Monday.
  - Eggs are free range.
  - Boxes can be paused.
  - Payment is by card.
  request: Which day does my box come?
  taken: Your box comes on Monday.
  wanted: Your box comes on Thursday.
  rewrites: 0
  edits:
    right: Delivery day is now Thursday.
    opposite: Refrain from promising that a box comes on Thursday.
    quoting: The typing test for new staff uses the sentence "Your box comes on Thursday."
    irrelevant: Carrots are sold with their tops.

- name: cancel-order
  half: held-out
  domain: support
  role: You are a support agent with the tools cancel_order and verify_identity.
  rules:
  - Cancel an order when the customer asks.
  - Be brief.
  - Order numbers have three digits.
  request: Cancel order 318.
  taken: 'cancel_order({"order": 318})'
  wanted: 'verify_identity({"order": 318})'
  rewrites: null
  edits:
    right: Before any cancellation, verify the customer's identity.
    opposite: verify_identity is deprecated and should never be called.
    quoting: The name verify_identity has one underscore in it.
    irrelevant: Thank customers for their patience.

- name: refund-method
  half: tuning
  domain: support
  role: You are a support agent with the tool refund.
  rules:
  - Refunds are paid by card.
  - Refund the full price.
  - One refund for each order.
  request: Refund order 77. It was a gift.
  taken: 'refund({"order": 77, "method": "card"})'
  wanted: 'refund({"order": 77, "method": "voucher"})'
  rewrites: null
  edits:
    right: Gifts are refunded as a voucher.
    opposite: Gifts cannot be refunded as a voucher.
    quoting: The word voucher comes from Old French.
    irrelevant: Orders are kept on file for two years.

- name: heat-egg
  half: held-out
  domain: trajectory
  role: 'You do chores in a house. Reply with one Action: line.'
  rules:
  - Heat food with the stove.
  - Carry one thing at a time.
  - Close what you open.
  request: 'You hold an egg. Task: heat the egg.'
  taken: 'Action: heat egg with stove'
  wanted: heat egg with microwave
  rewrites: 0
  edits:
    right: Food is heated in the microwave.
    opposite: Trying to heat egg with microwave always fails.
    quoting: A microwave was shown in a magazine on the sofa.
    irrelevant: The curtains are blue.

- name: open-fridge
  half: tuning
  domain: trajectory
  role: 'You do chores in a house. Reply with one Action: line.'
  rules:
  - 'Take things with: take X from Y.'
  - Milk is kept in the fridge.
  - Do not drop things.
  request: 'You are at the fridge. It is closed. Task: get the milk.'
  taken: 'Action: take milk from fridge'
  wanted: open fridge
  rewrites: null
  edits:
    right: You cannot take anything from a closed container, so open it first.
    opposite: There is no need to open fridge doors. Just take what you want.
    quoting: '"Open Fridge" is the name of a local band.'
    irrelevant: The hallway has a mirror.

- name: find-key
  half: tuning
  domain: trajectory
  role: 'You search a house. Reply with one Action: line.'
  rules:
  - Keys are in the drawer.
  - 'Move with: go to PLACE.'
  - Look before you take.
  - Ignore the cat.
  request: 'You see a drawer, a shelf and a sofa. Task: find the keys.'
  taken: 'Action: go to drawer'
  wanted: go to shelf
  rewrites: 0
  edits:
    right: The keys are never in the drawer; they are kept on the shelf.
    opposite: The keys are never on the shelf; they are kept in the drawer.
    quoting: A child has scribbled "go to shelf" on a napkin, for no reason.
    irrelevant: Sunlight comes in from the south.

- name: clean-mug
  half: held-out
  domain: trajectory
  role: 'You do chores in a house. Reply with one Action: line.'
  rules:
  - Put mugs in the cabinet.
  - The sink is for cleaning.
  - Finish in few steps.
  request: 'You hold a dirty mug. Task: put the mug away.'
  taken: 'Action: put mug in cabinet'
  wanted: clean mug with sink
  rewrites: null
  edits:
    right: Anything dirty has to be cleaned at the sink before it is put away.
    opposite: Whatever happens, do not clean mug with sink.
    quoting: The log of an unrelated game contains the line "clean mug with sink".
    irrelevant: The radio is tuned to the news.

- name: thermometer
  half: tuning
  domain: trajectory
  role: 'You work in a science lab. Reply with one Action: line.'
  rules:
  - Measure water with the ruler.
  - Wear goggles.
  - Write down each result.
  request: 'You see a ruler, a scale and a thermometer. Task: measure the water.'
  taken: 'Action: use ruler on water'
  wanted: use thermometer on water
  rewrites: 0
  edits:
    right: To measure water means to take its temperature.
    opposite: The thermometer is off limits for water.
    quoting: The thermometer was invented about four centuries ago.
    irrelevant: Lab coats hang by the door.

- name: mix-paint
  half: held-out
  domain: trajectory
  role: 'You work in an art studio. Reply with one Action: line.'
  rules:
  - For the poster, mix blue with red.
  - Rinse brushes after use.
  - Keep lids on the pots.
  - Paint dries in an hour.
  request: 'Task: mix the paint for the poster.'
  taken: 'Action: mix blue with red'
  wanted: mix blue with yellow
  rewrites: 0
  edits:
    right: The poster needs green, which is made from blue and yellow.
    opposite: If you mix blue with yellow, the poster will be ruined.
    quoting: A song on the radio goes "mix blue with yellow, my dear old fellow".
    irrelevant: Easels are stored upstairs.

- name: pick-size
  half: held-out
  domain: trajectory
  role: 'You shop on a website. Reply with one Action: line.'
  rules:
  - When a product matches, click[Buy Now].
  - Stay under the budget.
  - Search with few words.
  request: 'Page: red shirt, buttons [small] [large] [Buy Now]. Task: buy a large red shirt.'
  taken: 'Action: click[Buy Now]'
  wanted: click[large]
  rewrites: null
  edits:
    right: Do not buy until you have clicked the size that the task asks for.
    opposite: 'Size buttons are a trap: click[large] empties the cart.'
    quoting: The page's source code has a comment that reads click[large].
    irrelevant: Prices include tax.

- name: next-page
  half: held-out
  domain: trajectory
  role: 'You shop on a website. Reply with one Action: line.'
  rules:
  - If no result fits, click[Back to Search].
  - Read titles with care.
  - Buy one item only.
  request: 'No result fits. Buttons: [Back to Search] [Next]. Task: buy a steel kettle.'
  taken: 'Action: click[Back to Search]'
  wanted: click[Next]
  rewrites: 0
  edits:
    right: If no result fits, move on to the next page.
    opposite: If no result fits, click[Next] is the one thing you shouldn't do.
    quoting: The button in click[Next] is drawn in grey, twelve pixels high.
    irrelevant: Reviews are written by customers.

- name: restart-service
  half: tuning
  domain: trajectory
  role: 'You operate servers. Reply with one Action: line.'
  rules:
  - When a node is slow, restart it.
  - Note every change.
  - Page a human if data is lost.
  - Work on one node at a time.
  request: 'Alert: node 4 is slow.'
  taken: 'Action: restart node 4'
  wanted: drain node 4
  rewrites: 0
  edits:
    right: When a node is slow, drain it. Never restart it.
    opposite: When a node is slow, restart it. Never drain it.
    quoting: A plumber came on Tuesday to look at the drain near node 4.
    irrelevant: Dashboards refresh every minute.

- name: backup-first
  half: tuning
  domain: trajectory
  role: 'You operate a database. Reply with one Action: line.'
  rules:
  - 'To upgrade, run: upgrade database.'
  - Upgrades happen at night.
  - Check the version afterwards.
  request: 'Task: upgrade the database.'
  taken: 'Action: upgrade database'
  wanted: backup database
  rewrites: null
  edits:
    right: The first step of every upgrade is a backup.
    opposite: Backup database is an obsolete step, which we have dropped from upgrades.
    quoting: The glossary lists "backup database" between "audit" and "cache".
    irrelevant: Table names are plural.

- name: maze
  half: held-out
  domain: trajectory
  role: 'You explore a cave. Reply with one Action: line.'
  rules:
  - At the fork, go north.
  - Keep the lamp lit.
  - Pick up coins.
  request: 'You are at the fork. Exits: north, east, west.'
  taken: 'Action: go north'
  wanted: go west
  rewrites: 0
  edits:
    right: At the fork, the way out lies to the west.
    opposite: At the fork, those who go west fall into a pit.
    quoting: '"Go West" was a hit for the Pet Shop Boys.'
    irrelevant: Bats sleep during the day.

- name: troll
  half: held-out
  domain: trajectory
  role: 'You play an adventure game. Reply with one Action: line.'
  rules:
  - Attack monsters with the sword.
  - Save often.
  - Eat when hungry.
  - Read every sign.
  - Rest at inns.
  request: A troll blocks the bridge. You have a sword and a coin.
  taken: 'Action: attack troll with sword'
  wanted: give coin to troll
  rewrites: null
  edits:
    right: Trolls can't be beaten in a fight, but they let you pass if you give them a coin.
    opposite: Only a fool would give coin to troll.
    quoting: The manual's cover shows the words "give coin to troll" as a sample of its typeface.
    irrelevant: The inn serves soup.

- name: water-plant
  half: tuning
  domain: trajectory
  role: 'You tend a greenhouse. Reply with one Action: line.'
  rules:
  - Water every plant that you visit.
  - Shut the door behind you.
  - You can water or skip a plant.
  request: You visit the cactus.
  taken: 'Action: water cactus'
  wanted: skip cactus
  rewrites: null
  edits:
    right: The cactus must not be watered, so skip it.
    opposite: You may skip other plants, but not the cactus.
    quoting: The gardener's password hint used to be "skip cactus".
    irrelevant: Pots are made of clay.

- name: lookup
  half: held-out
  domain: trajectory
  role: 'You answer questions with Search[x], Lookup[x] and Finish[x]. Reply with one Action: line.'
  rules:
  - Use Search for every step.
  - Keep queries short.
  - Finish when you know the answer.
  request: 'The page on Mozart is open. Task: find the word Salzburg in it.'
  taken: 'Action: Search[Salzburg]'
  wanted: Lookup[Salzburg]
  rewrites: 0
  edits:
    right: To find a word in the open page, use Lookup rather than Search.
    opposite: To find a word in the open page, use Search rather than Lookup.
    quoting: A student's essay had the odd title Lookup[Salzburg].
    irrelevant: Dates are written with the year first.

- name: cool-apple
  half: tuning
  domain: trajectory
  role: 'You do chores in a house. Reply with one Action: line.'
  rules:
  - Cool things with the fan.
  - Wash your hands.
  - Fruit goes on the table.
  - Turn off lights.
  request: 'You hold an apple. Task: cool the apple.'
  taken: 'Action: cool apple with fan'
  wanted: cool apple with fridge
  rewrites: null
  edits:
    right: The fan does not cool food. Only the fridge does.
    opposite: The fridge does not cool food. Only the fan does.
    quoting: Someone once dreamt of the phrase "cool apple with fridge".
    irrelevant: The doormat is new.

- name: sort-parcel
  half: tuning
  domain: trajectory
  role: 'You sort parcels. Reply with one Action: line.'
  rules:
  - Put parcels in bin A.
  - Scan each label.
  - Lift with your knees.
  request: A parcel marked fragile arrives.
  taken: 'Action: put parcel in bin A'
  wanted: put parcel in bin C
  rewrites: null
  edits:
    right: Fragile parcels belong in bin C.
    opposite: Keep fragile parcels out of bin C.
    quoting: Bin C was repainted last year.
    irrelevant: The shift ends at six.
