CREATE TABLE `graff_sync` ( `id` int NOT NULL, `format` bigint NOT NULL, `epoch` bigint NOT NULL, `position` longblob, `document` longblob NOT NULL, PRIMARY KEY (`id`) ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO graff_sync (`id`,`format`,`epoch`,`position`,`document`) VALUES
  ('1', '1', '2', 'hooks', '{"drained":null,"stopped":false,"retry":"","verified":["things"],"verification":{"request":"","check":0,"time":"2027-01-02T15:09:03.306734623Z","collections":[{"collection":"things","source":{"count":3,"newest":"070707070707070707070707","checksum":10127818887324405254},"target":{"count":3,"newest":"070707070707070707070707","checksum":10127818887324405254},"missing":{"count":0,"ids":[]},"extra":{"count":0,"ids":[]},"different":{"count":0,"ids":[]}}]},"recopied":null}');
CREATE TABLE `graff_sync_messages` ( `id` bigint NOT NULL AUTO_INCREMENT, `received` datetime(3) NOT NULL, `type` varchar(32) COLLATE utf8mb4_unicode_ci NOT NULL, `summary` text CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_ai_ci NOT NULL, `ids` longblob NOT NULL, `applied` datetime(3) DEFAULT NULL, PRIMARY KEY (`id`), KEY `applied` (`applied`,`id`) ) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO graff_sync_messages (`id`,`received`,`type`,`summary`,`ids`,`applied`) VALUES
  ('1', '2027-01-02 15:09:14.881', 'model_insert', 'things: 1', X'1e000000047468696e6773001100000002300005000000746f6c64000000', NULL);
CREATE TABLE `graff_sync_ranges` ( `name` varbinary(256) NOT NULL, `part` int NOT NULL, `bounds` longblob NOT NULL, `copied` bigint NOT NULL, PRIMARY KEY (`name`,`part`) ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO graff_sync_ranges (`name`,`part`,`bounds`,`copied`) VALUES
  ('others', '0', X'1e000000086166746572000108646f6e6500001066726f6d000c00000000', '13');
CREATE TABLE `graff_sync_tables` ( `name` varbinary(256) NOT NULL, `document` longblob NOT NULL, PRIMARY KEY (`name`) ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
INSERT INTO graff_sync_tables (`name`,`document`) VALUES
  ('others', '{"name":"others","collection":"others","uuid":"UUID of others","adopted":false,"stage":"Copying","columns":[{"field":"n","name":"n","sql":{"integer":{"bytes":8,"unsigned":false}},"holds":"number","asked":null}],"excluded":[],"refused":[],"full":false}'),
  ('things', '{"name":"things","collection":"things","uuid":"UUID of things","adopted":false,"stage":"Followed","columns":[{"field":"n","name":"n","sql":{"integer":{"bytes":8,"unsigned":false}},"holds":"number","asked":null},{"field":"at","name":"at","sql":{"dateTime":{"digits":3}},"holds":"date","asked":null},{"field":"tags","name":"tags","sql":{"text":4},"holds":"json","asked":null},{"field":"on","name":"on","sql":{"integer":{"bytes":1,"unsigned":false}},"holds":"bool","asked":null},{"field":"name","name":"name","sql":{"text":4},"holds":"string","asked":null},{"field":"share","name":"share","sql":"double","holds":"number","asked":null}],"excluded":[],"refused":[],"full":false}');
CREATE TABLE `others` ( `mongoid` varchar(740) COLLATE utf8mb4_0900_bin NOT NULL, `mongoid_type` varchar(20) COLLATE utf8mb4_0900_bin NOT NULL, `n` bigint DEFAULT NULL, `_overflow` longtext COLLATE utf8mb4_0900_bin, `_nulls` longtext COLLATE utf8mb4_0900_bin /*!80023 INVISIBLE */, PRIMARY KEY (`mongoid`,`mongoid_type`) ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin COMMENT='Synced from MongoDB by Graff';
INSERT INTO others (`mongoid`,`mongoid_type`,`n`,`_overflow`,`_nulls`) VALUES
  ('0', 'number', '0', NULL, NULL),
  ('1', 'number', '1', NULL, NULL),
  ('10', 'number', '10', NULL, NULL),
  ('11', 'number', '11', NULL, NULL),
  ('12', 'number', '12', NULL, NULL),
  ('2', 'number', '2', NULL, NULL),
  ('3', 'number', '3', NULL, NULL),
  ('4', 'number', '4', NULL, NULL),
  ('5', 'number', '5', NULL, NULL),
  ('6', 'number', '6', NULL, NULL),
  ('7', 'number', '7', NULL, NULL),
  ('8', 'number', '8', NULL, NULL),
  ('9', 'number', '9', NULL, NULL);
CREATE TABLE `things` ( `mongoid` varchar(740) COLLATE utf8mb4_0900_bin NOT NULL, `mongoid_type` varchar(20) COLLATE utf8mb4_0900_bin NOT NULL, `n` bigint DEFAULT NULL, `at` datetime(3) DEFAULT NULL, `tags` longtext COLLATE utf8mb4_0900_bin, `on` tinyint DEFAULT NULL, `name` longtext COLLATE utf8mb4_0900_bin, `share` double DEFAULT NULL, `_overflow` longtext COLLATE utf8mb4_0900_bin, `_nulls` longtext COLLATE utf8mb4_0900_bin /*!80023 INVISIBLE */, PRIMARY KEY (`mongoid`,`mongoid_type`) ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin COMMENT='Synced from MongoDB by Graff';
INSERT INTO things (`mongoid`,`mongoid_type`,`n`,`at`,`tags`,`on`,`name`,`share`,`_overflow`,`_nulls`) VALUES
  ('070707070707070707070707', 'objectId', '1', '2023-11-14 22:13:20.123', '["a"]', '1', NULL, NULL, NULL, '["none"]'),
  ('1.5e0', 'number', NULL, NULL, NULL, NULL, NULL, NULL, '{"n":"drifted"}', NULL),
  ('text', 'string', '2', NULL, NULL, NULL, 'Bø', '0.5', NULL, NULL);
