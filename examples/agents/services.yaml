# In the agents' folder, this lets `adk web` and `adk api_server` take --session_service_uri pgheadroom://…
services:
  - scheme: pgheadroom
    type: session
    class: pgheadroom_adk.PostgresSessionService
