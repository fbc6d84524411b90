<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:wp="http://wordpress.org/export/1.2/">
<channel>
  <item>
    <title>Café &amp; more</title>
    <link>https://blog.example/?p=4</link>
    <pubDate>Sun, 05 May 2019 09:00:00 +0000</pubDate>
    <wp:status>publish</wp:status>
    <wp:comment_status>closed</wp:comment_status>
    <wp:comment>
      <wp:comment_id>9</wp:comment_id>
      <wp:comment_author><![CDATA[Zoë]]></wp:comment_author>
      <wp:comment_date_gmt>2019-05-15 10:00:00</wp:comment_date_gmt>
      <wp:comment_content><![CDATA[one <i>two</i>]]></wp:comment_content>
      <wp:comment_approved>1</wp:comment_approved>
      <wp:comment_parent>0</wp:comment_parent>
    </wp:comment>
    <wp:comment>
      <wp:comment_id>10</wp:comment_id>
      <wp:comment_user_id>3</wp:comment_user_id>
      <wp:comment_date_gmt>2019-05-16 10:00:00</wp:comment_date_gmt>
      <wp:comment_content>held</wp:comment_content>
      <wp:comment_approved>0</wp:comment_approved>
      <wp:comment_parent>9</wp:comment_parent>
    </wp:comment>
  </item>
</channel>
</rss>
