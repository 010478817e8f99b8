(** One pass over a log marks every event that a given one, the origin, may cause. So an event
    left unmarked is not ordered after the origin. No transitive closure is ever built. *)

From Coq Require Import ZArith Bool Lia List Relations.
From Cuq Require Export Witness.Forward.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

Lemma any_intro {A} (test : A -> bool) l a : In a l -> test a = true -> any test l = true.
Proof. rewrite any_iff. eauto. Qed.

(** * The pass

    An event is a seed if it is the origin or observes it, reached if a seed precedes it, and tainted
    if it is either. Marks are lists of entries, filed under these keys. *)

Definition marks := table (list entry).

Definition tainted_in (t : thread) : key := [block t; rank t].     (* its tainted events *)
Definition releases_in (t : thread) : key := [0; block t; rank t]. (* its tainted releases *)
Definition pending_in (t : thread) : key := [1; block t; rank t].  (* its reads that observed such a release *)
Definition tainted_fences : key := [].
Definition tainted_at (m : meeting) : key := 0 :: 0 :: meeting_key m.
Definition seed_at (x : entry) : key := [Zpos (time x)].
Definition reached_at (x : entry) : key := [Zneg (time x)].
Definition observed_by (x : entry) : key := [-1; Zpos (time x)].   (* such releases that a read observes *)
Definition carried_by (x : entry) : key := [-2; Zpos (time x)].    (* those that reading a write would observe *)

Definition marked (m : marks) (k : key) : bool := match lookup m k with [] => false | _ => true end.

Definition note (m : marks) (news : key * list entry) : marks :=
  let (k, entries) := news in match entries with [] => m | _ => bind m k (entries ++ lookup m k) end.

Definition strong_sources (x : entry) : list entry := filter (fun w : entry => mutually_strong w x) (sources x).

Definition is_seed (origin : positive) (m : marks) (x : entry) : bool :=
  (time x =? origin)%positive || any (fun w => marked m (seed_at w)) (strong_sources x).

Definition observed (m : marks) (x : entry) : list entry :=
  flat_map (fun w => lookup m (carried_by w)) (strong_sources x).

Definition strong_with (x : entry) (others : list entry) : bool :=
  any (fun y : entry => mutually_strong y x) others.

Definition is_reached (m : marks) (x : entry) : bool :=
  marked m (tainted_in (who x)) ||
  match departed x with Some meeting => marked m (tainted_at meeting) | None => false end ||
  (is_sc x && strong_with x (lookup m tainted_fences)) ||
  (acquire_shape x x && strong_with x (observed m x)) ||
  (is_acquire x &&
   any (fun r : entry => acquire_shape r x &&
     strong_with x (lookup m (observed_by r))) (lookup m (pending_in (who x)))).

Definition new_marks (origin : positive) (m : marks) (x : entry) : list (key * list entry) :=
  let provided (condition : bool) := if condition then [x] else [] in
  let seed := is_seed origin m x in
  let reached := is_reached m x in
  let tainted := seed || reached in
  let seen := observed m x in
  let release := provided (tainted && is_release x) in
  let headed :=
    if is_strong x then filter (fun first : entry => release_shape first x)
      (release ++ lookup m (releases_in (who x)))
    else [] in
  [ (seed_at x, provided seed);
    (reached_at x, provided (reached && negb (is_other x)));
    (tainted_in (who x), provided tainted);
    (releases_in (who x), release);
    (tainted_fences, provided (tainted && is_sc x));
    match joined x with Some meeting => (tainted_at meeting, provided (tainted &&
      is_barrier meeting)) | None => ([], []) end;
    (observed_by x, seen);
    (pending_in (who x), match seen with [] => [] | _ => [x] end);
    (carried_by x, headed ++ seen) ].

Fixpoint marks_from (origin : positive) (log : list entry) : marks :=
  match log with
  | [] => constant []
  | x :: past => let m := marks_from origin past in fold_left note (new_marks origin m x) m
  end.

(** Apply this to one origin and then to many entries, and the pass runs once. *)
Definition unordered (log : list entry) (origin : entry) : entry -> bool :=
  let m := marks_from (time origin) log in fun x => negb (marked m (reached_at x)).

(** * Marks only grow *)

Lemma marked_intro (m : marks) k x : In x (lookup m k) -> marked m k = true.
Proof. unfold marked. now destruct (lookup m k). Qed.

Lemma note_keeps m news k x : In x (lookup m k) -> In x (lookup (note m news) k).
Proof.
  destruct news as [l [| y more]]; cbn [note]; [easy |]. rewrite lookup_bind.
  destruct (same_key_spec l k) as [-> |]; auto using in_or_app.
Qed.

Lemma notes_keep news : forall m k x, In x (lookup m k) -> In x (lookup (fold_left note news m) k).
Proof. induction news; cbn [fold_left]; auto using note_keeps. Qed.

Lemma notes_add news position : forall m k entries x,
  nth_error news position = Some (k, entries) -> In x entries -> In x (lookup (fold_left note news m) k).
Proof.
  revert news. induction position as [| later IH]; intros [| first rest] m k entries x [=] listed; cbn [fold_left];
    [| eauto].
  subst first. apply notes_keep. destruct entries; [easy |]. cbn [note]. rewrite lookup_bind.
  destruct (same_key_spec k k); [auto using in_or_app | easy].
Qed.

(** * The pass misses nothing *)

Section Soundness.
  Variables (L : launch) (log : list entry) (origin : event).
  Hypothesis log_valid : valid L log.
  Local Notation G := (graph_of (execution_of L log)).
  Local Notation E := (entry_at log).
  Local Notation start := (time (E origin)).

  Definition seed (e : event) : Prop := origin = e \/ observation G origin e.
  Definition reached (e : event) : Prop := exists s, seed s /\ precedes L log s e.
  Definition tainted (e : event) : Prop := seed e \/ reached e.

  Record recorded (m : marks) (e : event) : Prop := {
    seed_recorded : seed e -> In (E e) (lookup m (seed_at (E e)));
    reached_recorded : reached e -> acts G e -> In (E e) (lookup m (reached_at (E e)));
    tainted_recorded : tainted e -> In (E e) (lookup m (tainted_in (thread_of e)));
    release_recorded : tainted e -> releases G e -> In (E e) (lookup m (releases_in (thread_of e)));
    fence_recorded : tainted e -> is_sc (E e) = true -> In (E e) (lookup m tainted_fences);
    arrival_recorded : forall meeting, tainted e -> attends log e meeting -> In (E e) (lookup m (tainted_at meeting));
    observed_recorded : forall first w, tainted first -> release_pattern G first w -> observation G w e ->
      In (E first) (lookup m (observed_by (E e))) /\ In (E e) (lookup m (pending_in (thread_of e)));
    carried_recorded : forall first w, tainted first -> release_pattern G first w -> w = e \/ observation G w e ->
      In (E first) (lookup m (carried_by (E e)))
  }.

  Lemma recorded_stays news m e : recorded m e -> recorded (fold_left note news m) e.
  Proof.
    intros [? ? ? ? ? ? observing ?]. split; eauto using notes_keep.
    intros first w ? ? ?. edestruct observing; eauto using notes_keep.
  Qed.

  Lemma last_observation w r : observation G w r ->
    exists v, (w = v \/ observation G w v) /\ earlier log v r /\ In (E v) log /\ In (E v) (strong_sources (E r)).
  Proof.
    intros chain. assert (exists v, (w = v \/ observation G w v) /\ rf G v r /\ morally_strong G v r) as
      (v & ? & from & ?).
    { apply clos_trans_tn1 in chain. destruct chain as [| v ? ? ?%clos_tn1_trans]; eauto. }
    apply rf_source in from as (? & ? & ?%writes_acts%acts_listed); try easy. exists v. repeat split; auto.
    apply filter_In. now rewrite !(node_agrees L), mutually_strong_iff.
  Qed.

  Lemma last_link e : reached e -> exists f, tainted f /\ link L log f e.
  Proof.
    intros (s & seeded & path%clos_trans_tn1). destruct path as [| f ? ? ?%clos_tn1_trans].
    - exists s. unfold tainted. auto.
    - exists f. split; [right; now exists s | easy].
  Qed.

  Section Step.
    Variables (m : marks) (e : event).
    Hypothesis so_far : forall f, In (E f) log -> earlier log f e -> recorded m f.

    Lemma recorded_before f : po G f e -> recorded m f.
    Proof. intros ordered. apply so_far; [now apply (happens_iff L), ordered | now apply (po_earlier L)]. Qed.

    Lemma seed_found : seed e -> is_seed start m (E e) = true.
    Proof.
      unfold is_seed. intros [-> | (v & seeded & ? & ? & listed)%last_observation]; [now rewrite Pos.eqb_refl |].
      apply orb_true_iff. right. apply (any_intro _ _ _ listed), marked_intro with (E v). now apply so_far.
    Qed.

    Lemma observed_found first w : tainted first -> release_pattern G first w -> observation G w e ->
      In (E first) (observed m (E e)).
    Proof.
      intros ? ? (v & ? & ? & ? & ?)%last_observation. apply in_flat_map. exists (E v). split; [easy |].
      eapply carried_recorded; eauto.
    Qed.

    Lemma strong_with_intro f others : In (E f) others -> morally_strong G f e -> strong_with (E e) others = true.
    Proof. intros listed ?. apply (any_intro _ _ _ listed). now rewrite !(node_agrees L), mutually_strong_iff. Qed.

    Lemma reached_found : reached e -> is_reached m (E e) = true.
    Proof.
      intros (f & heated & linked)%last_link. destruct (link_earlier L log log_valid _ _ linked) as [older listed].
      pose proof (so_far f listed older) as known. unfold is_reached.
      rewrite !orb_true_iff, !andb_true_iff, who_entry_at.
      destruct linked as [(_ & _ & <- & _) | [handing | [(? & ? & strong & _) | (_ & meeting & attending & ->)]]].
      - do 4 left. apply marked_intro with (E f). now apply known.
      - destruct handing as (strong & w & r & release & chain & acquire).
        pose proof acquire as [acquiring%is_acquire_iff _].
        apply acquire_pattern_iff in acquire as [shape [-> | ordered]]; rewrite <- !(node_agrees L) in * by easy.
        + left. right. eauto using strong_with_intro, observed_found.
        + right. split; [easy |].
          destruct (observed_recorded _ _ (recorded_before r ordered) f w) as [? pending]; auto.
          destruct ordered as (_ & _ & <- & _). apply (any_intro _ _ _ pending). rewrite shape.
          now apply (strong_with_intro f).
      - do 2 left. right. split; [easy |]. apply any_intro with (E f); [now apply known | easy].
      - do 3 left. right. apply marked_intro with (E f). now apply known.
    Qed.

    Lemma tainted_found : tainted e -> is_seed start m (E e) || is_reached m (E e) = true.
    Proof. rewrite orb_true_iff. intros [? | ?]; auto using seed_found, reached_found. Qed.

    Local Ltac filed_at position := eapply (notes_add _ position); [cbn; rewrite ?who_entry_at; reflexivity |].

    Lemma step_records : recorded (fold_left note (new_marks start m (E e)) m) e.
    Proof.
      split.
      - intros ?. filed_at 0%nat. rewrite seed_found by easy. now left.
      - intros ? acting. filed_at 1%nat. rewrite reached_found, (node_agrees L), acting by easy. now left.
      - intros ?. filed_at 2%nat. rewrite tainted_found by easy. now left.
      - intros ? releasing%is_release_iff. filed_at 3%nat. rewrite tainted_found, (node_agrees L), releasing by easy.
        now left.
      - intros ? fence. filed_at 4%nat. rewrite tainted_found, fence by easy. now left.
      - intros meeting ? (_ & named & ordering). eapply (notes_add _ 5); [cbn; now rewrite named |].
        rewrite tainted_found, ordering by easy. now left.
      - intros first w ? ? ?. assert (In (E first) (observed m (E e))) by eauto using observed_found.
        split; [now filed_at 6%nat |]. filed_at 7%nat. destruct (observed m (E e)); [easy | now left].
      - intros first w heated release [-> | chain]; filed_at 8%nat; apply in_or_app;
          [left | eauto using observed_found].
        pose proof release as (releasing & _ & strong%is_strong_iff & _).
        apply release_pattern_iff in release as [shape position]. rewrite <- !(node_agrees L log log_valid) in *.
        rewrite strong. apply filter_In. split; [| easy]. apply in_or_app. destruct position as [-> | ordered].
        + left. apply is_release_iff in releasing. rewrite tainted_found, (node_agrees L), releasing by easy. now left.
        + right. pose proof ordered as (_ & _ & <- & _). now apply (recorded_before first).
    Qed.
  End Step.

  Lemma marks_record past : valid L past ->
    (forall x, In x past -> In x log /\ forall y, In y log -> (time y < time x)%positive -> In y past) ->
    forall e, In (E e) past -> recorded (marks_from start past) e.
  Proof.
    induction 1 as [| x older _ IH [_ later _ _ _ _ _]]; [easy |]. intros closed.
    assert (forall e, In (E e) older -> recorded (marks_from start older) e) as known.
    { apply IH. intros y in_y. destruct (closed y) as [listed below]; [now right |]. split; [easy |].
      intros z in_z order. destruct (below z in_z order) as [<- |]; [| easy]. apply later in in_y. lia. }
    intros e [-> | ?]; cbn [marks_from]; [apply step_records | now apply recorded_stays, known].
    intros f listed order. apply known. destruct (closed (E e)) as [_ below]; [now left |].
    destruct (below _ listed order) as [same |]; [| easy]. unfold earlier in order. rewrite same in order. lia.
  Qed.

  Theorem unordered_sound e : unordered log (E origin) (E e) = true -> acts G e -> ~ cause G origin e.
  Proof.
    intros unmarked acting caused. unfold unordered in unmarked.
    rewrite marked_intro with (x := E e) in unmarked; [easy |].
    apply marks_record; auto; [now apply (acts_listed L) |].
    destruct caused as [caused | (r & ? & caused)]; [exists origin | exists r]; unfold seed;
      auto using base_cause_precedes.
  Qed.
End Soundness.
