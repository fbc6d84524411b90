<?xml version="1.0" encoding="utf-8"?>
<disqus xmlns="http://disqus.com" xmlns:dsq="http://disqus.com/disqus-internals">
  <thread dsq:id="1">
    <link>https://news.example/a?p=1&amp;utm_source=feed</link>
    <title>Café &amp; more</title>
    <createdAt>2020-01-02T03:04:05Z</createdAt>
    <isClosed>true</isClosed>
    <isDeleted>false</isDeleted>
  </thread>
  <post dsq:id="3">
    <message><![CDATA[<p>A <b>reply</b></p>]]></message>
    <createdAt>2020-01-14T00:00:00Z</createdAt>
    <isSpam>false</isSpam>
    <author><name>Zoë</name><username>zoe</username></author>
    <thread dsq:id="1"/>
    <parent dsq:id="2"/>
  </post>
  <post dsq:id="2">
    <message>Its parent</message>
    <createdAt>2020-01-13T00:00:00Z</createdAt>
    <isDeleted>true</isDeleted>
    <thread dsq:id="1"/>
  </post>
</disqus>
