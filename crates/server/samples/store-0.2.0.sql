CREATE SCHEMA pgheadroom;
CREATE TABLE pgheadroom.accounts (
    limit_name text NOT NULL,
    id text NOT NULL,
    version bigint NOT NULL,
    account text NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE pgheadroom.history (
    at timestamp with time zone NOT NULL,
    wait_us bigint NOT NULL,
    hold_us bigint NOT NULL,
    limit_name text NOT NULL,
    holder text NOT NULL,
    label text NOT NULL,
    outcome text NOT NULL
);
CREATE TABLE pgheadroom.history_batches (
    id bytea NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE pgheadroom.limits (
    name text NOT NULL,
    version bigint NOT NULL,
    epoch bigint NOT NULL,
    closed bigint NOT NULL,
    timeline text NOT NULL,
    head text NOT NULL
)
WITH (fillfactor='10');
CREATE TABLE pgheadroom.migrations (
    version integer NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE pgheadroom.record (
    at timestamp with time zone DEFAULT now() NOT NULL,
    lines text NOT NULL
);
CREATE TABLE pgheadroom.refusals (
    at timestamp with time zone DEFAULT now() NOT NULL,
    limit_name text NOT NULL,
    callers bigint NOT NULL
);
INSERT INTO pgheadroom.accounts VALUES ('orders', '422e22563bfc170bf3dd5237f3cb1498', 3416, '{"name":"api-1","loan":null,"link":1486970600462221312,"held":6,"demand":18,"floor":0,"share":0,"unheard":false,"absent":false,"session":2,"number":4141,"sent_at":17017514,"believed":0,"share_version":0,"target":0,"renewals":4139,"idle":0,"overdrawn":0,"keeps_share":true,"acknowledges":true,"ceiling":null,"completed":1951,"busy_us":98677535,"completed_us":98480136,"flows":[{"id":2,"caller":["checkout","app",""],"held":5,"stalled":0,"demand":12,"steady":true,"recent_use_ms":10662,"granted":43,"received":43,"next_ticket":1680,"line":[{"place":4126,"tickets":{"start":1673,"end":1674}},{"place":4128,"tickets":{"start":1674,"end":1675}},{"place":4133,"tickets":{"start":1675,"end":1676}},{"place":4135,"tickets":{"start":1676,"end":1677}},{"place":4137,"tickets":{"start":1677,"end":1678}},{"place":4139,"tickets":{"start":1678,"end":1679}},{"place":4141,"tickets":{"start":1679,"end":1680}}],"turned_away":null,"keep":5,"recalled":true,"priority":0,"cap":null,"sheds":false},{"id":1,"caller":["reports","app",""],"held":1,"stalled":0,"demand":6,"steady":true,"recent_use_ms":1919,"granted":284,"received":284,"next_ticket":289,"line":[{"place":4078,"tickets":{"start":284,"end":285}},{"place":4091,"tickets":{"start":285,"end":286}},{"place":4104,"tickets":{"start":286,"end":287}},{"place":4117,"tickets":{"start":287,"end":288}},{"place":4130,"tickets":{"start":288,"end":289}}],"turned_away":null,"keep":0,"recalled":true,"priority":-1,"cap":1,"sheds":true}],"caller":["","",""],"granted":0,"received":0,"next_ticket":0,"line":[],"turned_away":null}');
INSERT INTO pgheadroom.accounts VALUES ('orders', '7365a0d834ca5ef04c67cc4796b2b178', 1415, '{"name":"billing","loan":{"ttl":{"secs":50,"nanos":0},"wait":{"secs":2,"nanos":0},"label":"","asked_at_us":1798726326378772,"waited_us":4805},"link":1486970600462221313,"held":0,"demand":0,"floor":0,"share":0,"unheard":false,"absent":false,"session":0,"number":0,"sent_at":0,"believed":0,"share_version":0,"target":0,"renewals":2,"idle":0,"overdrawn":0,"keeps_share":false,"acknowledges":false,"ceiling":null,"completed":0,"busy_us":0,"completed_us":0,"flows":[],"caller":["billing","",""],"granted":1,"received":0,"next_ticket":0,"line":[],"turned_away":null}');
INSERT INTO pgheadroom.accounts VALUES ('orders', '473716ced6c9fafa9d5211c43c5295cd', 3049, '{"name":"http","loan":{"ttl":{"secs":30,"nanos":0},"wait":{"secs":0,"nanos":0},"label":"","asked_at_us":1798726333396401,"waited_us":4015},"link":1486970600462221314,"held":0,"demand":0,"floor":0,"share":0,"unheard":false,"absent":false,"session":0,"number":0,"sent_at":0,"believed":0,"share_version":0,"target":0,"renewals":2,"idle":0,"overdrawn":0,"keeps_share":false,"acknowledges":false,"ceiling":null,"completed":0,"busy_us":0,"completed_us":0,"flows":[],"caller":["http","",""],"granted":1,"received":0,"next_ticket":0,"line":[],"turned_away":null}');
INSERT INTO pgheadroom.history VALUES ('2026-12-31 14:12:00.4329+00', 4275, 50674, 'orders', 'api-1', 'reports', 'admitted');
INSERT INTO pgheadroom.history VALUES ('2026-12-31 14:12:00.450154+00', 2770, 50808, 'orders', 'api-1', 'checkout', 'admitted');
INSERT INTO pgheadroom.history_batches VALUES ('\x7dabbfa063efde810000000000000000', '2026-12-31 14:12:02.377711+00');
INSERT INTO pgheadroom.limits VALUES ('orders', 3416, 5087204698849097775, 0, '00000001', '{"rules":{"max":8,"mode":"leases","unit":"transactions","max_waiting":10000,"max_ttl_s":60,"auto":true,"bounds":[2,8],"start":4,"in_order_of_arrival":false,"holds_stalled":true,"classes":{"batch":{"priority":-1,"reserve":{"percent":10},"max":{"percent":50},"applications":["reports"],"roles":[]}}},"epoch":5087204698849097775,"learning":false,"closed":0,"next_place":4141,"earlier_ttl_s":0,"earlier_epochs":[],"no_timed_permits":false,"declared":{"rules":{"max":4,"mode":"leases","unit":"transactions","max_waiting":10000,"max_ttl_s":60,"auto":true,"bounds":[2,8],"start":4,"in_order_of_arrival":false,"holds_stalled":true,"classes":{"batch":{"priority":-1,"reserve":{"percent":10},"max":{"percent":50},"applications":["reports"],"roles":[]}}},"taken_at_us":1798726318481564,"replaced":[{"max":null,"mode":"leases","unit":"transactions","max_waiting":10000,"max_ttl_s":60,"auto":false,"bounds":[2,1000],"start":null,"in_order_of_arrival":false,"holds_stalled":false,"classes":{}}]},"tuner":{"estimate":8.0,"phase":"staying","serial":17,"previous":[8,122.2295066069594,6.073741768448826,18],"rested":0,"rest":24,"trend":[true,0,7.459123488206352,8],"stay":3,"tried_hold":0.0478766,"last_hold":0.04969128925619835,"additions":0,"changes":[[1798726322881635,7,8,"more_helped"],[1798726322281698,5,7,"more_helped"],[1798726320482140,4,5,"stuck"]],"curve":[[6,104.45327,14],[7,143.9568,3],[8,131.4117,17]]}}');
INSERT INTO pgheadroom.migrations VALUES (1, '2026-12-31 14:11:58.447019+00');
INSERT INTO pgheadroom.migrations VALUES (2, '2026-12-31 14:11:58.447019+00');
INSERT INTO pgheadroom.migrations VALUES (3, '2026-12-31 14:11:58.447019+00');
INSERT INTO pgheadroom.record VALUES ('2026-12-31 14:12:01.51916+00', '{"moment":[{"server":"orders-db"},1798726321,1798726321,"database_busy",[null,null,null,1.67,1.67]]}
{"snapshot":{"of":{"server":"orders-db"},"since":1798726321,"time":1798726321,"cause":"database_busy","severity":1.666666666666667,"summary":"The server is out of headroom: 1.7 sessions running on 1 vCPU. One SELECT of applications \"checkout\", \"reports\" has 100% of them. Most are of application \"checkout\", role \"app\", database \"app\", which has 80%. None of the others'' queries stands out, so nothing shows them to be slower by themselves.","diagnosis":"{\"cause\":\"database_busy\",\"summary\":\"The server is out of headroom: 1.7 sessions running on 1 vCPU. One SELECT of applications \\\"checkout\\\", \\\"reports\\\" has 100% of them. Most are of application \\\"checkout\\\", role \\\"app\\\", database \\\"app\\\", which has 80%. None of the others'' queries stands out, so nothing shows them to be slower by themselves.\",\"action\":\"If its work can wait, hold it to a limit of 1 at once. The work is mostly reading: add read replicas, or tune the heaviest queries. More pods or larger pools make it worse.\",\"commands\":[],\"evidence\":[{\"about\":\"slots\",\"text\":\"26 of 497 usable slots taken (max_connections 500 − 3 reserved)\"},{\"about\":\"running\",\"text\":\"1.7 sessions running (1.7 in \\\"app\\\"), 0% writing\"},{\"about\":\"running\",\"text\":\"headroom 0.3 = 1 vCPU × 2 − 1.7 running; busy at 0.5 or less\"},{\"about\":\"logins\",\"text\":\"8 logins a second, of which 0 for a moment only\"}],\"also\":[],\"unseen\":[{\"problem\":\"The applications'' pools were not seen.\",\"fix\":\"Have the pods export them. Give --prometheus or --kubernetes, or the service''s `metrics` in pgheadroom.yaml.\"},{\"problem\":\"The scans of tables in \\\"app\\\" were not seen.\",\"fix\":\"Name that database in the server''s URL.\"}],\"figures\":{\"usable\":497,\"slots_used\":26,\"running\":1.666666666666667,\"headroom\":0.33333333333333304,\"lock_waiters\":0.0,\"idle_in_transaction\":0.0,\"standby_waiters\":0.0,\"logins_per_s\":7.9507815190142885,\"blocker_pid\":null,\"server_cpu\":null,\"pooler_waiting\":null,\"pods\":null,\"in_use\":null,\"waiting\":null,\"demand\":null,\"pod_cpu\":null,\"wanted_replicas\":null,\"replicas\":null,\"pool\":null,\"pools\":[],\"leaking_pods\":[],\"held_back\":null},\"complete\":true,\"culprits\":[{\"application\":\"checkout\",\"role\":\"app\",\"database\":\"app\",\"service\":null,\"sessions\":1.3333333333333337,\"share\":0.8},{\"application\":\"reports\",\"role\":\"app\",\"database\":\"app\",\"service\":null,\"sessions\":0.3333333333333333,\"share\":0.19999999999999996}],\"running\":[{\"application\":\"checkout\",\"role\":\"app\",\"database\":\"app\",\"service\":null,\"sessions\":1.3333333333333337,\"share\":0.8},{\"application\":\"reports\",\"role\":\"app\",\"database\":\"app\",\"service\":null,\"sessions\":0.3333333333333333,\"share\":0.19999999999999996}],\"queries\":[{\"query_id\":null,\"application\":\"checkout\",\"role\":\"app\",\"other_applications\":[\"reports\"],\"database\":\"app\",\"command\":\"SELECT\",\"tables\":[],\"sessions\":1.6666666666666667,\"share\":0.9999999999999999}],\"locks\":[]}"}}
');
ALTER TABLE ONLY pgheadroom.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (limit_name, id);
ALTER TABLE ONLY pgheadroom.history_batches
    ADD CONSTRAINT history_batches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgheadroom.limits
    ADD CONSTRAINT limits_pkey PRIMARY KEY (name);
ALTER TABLE ONLY pgheadroom.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
CREATE INDEX history_at_idx ON pgheadroom.history USING brin (at timestamptz_minmax_multi_ops) WITH (autosummarize='on');
CREATE INDEX record_at_idx ON pgheadroom.record USING btree (at);
CREATE INDEX refusals_at_idx ON pgheadroom.refusals USING btree (at);
