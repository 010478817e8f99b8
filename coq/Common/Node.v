(** The model's tests on one or two events, as boolean functions of their labels. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Ptx.Model.
Local Open Scope Z_scope.

(** Without this the evaluator works out both operands. *)
Register Inline andb.
Register Inline orb.

(** [existsb], compiled so that it stops at the first hit. *)
Definition any {A} (test : A -> bool) : list A -> bool :=
  fix any l := match l with nil => false | a :: rest => test a || any rest end.

Lemma any_iff {A} (test : A -> bool) l : any test l = true <-> exists a, In a l /\ test a = true.
Proof. exact (existsb_exists test l). Qed.

Record node := Node { event_of : event; what : label }.

(** The model treats an event that did not happen as it treats [Other]. *)
Definition node_in (G : graph) (e : event) : node :=
  Node e match label_of G e with Some l => l | None => Other end.

Definition who (n : node) : thread := thread_of (event_of n).

(** * Equality *)

Definition same_thread (t u : thread) : bool := (rank t =? rank u) && (block t =? block u) && (gpu t =? gpu u).

Definition same_event (e f : event) : bool :=
  same_thread (thread_of e) (thread_of f) && Nat.eqb (index_of e) (index_of f).

Definition same_place (p q : place) : bool :=
  match p, q with
  | InGlobal a, InGlobal b => a =? b
  | InShared a x, InShared b y => (a =? b) && (x =? y)
  | InLocal a x r, InLocal b y s => (a =? b) && (x =? y) && (r =? s)
  | _, _ => false
  end.

Definition same_footprint (a b : footprint) : bool :=
  same_place (place_of a) (place_of b) && (offset_of a =? offset_of b) && (width_of a =? width_of b).

Lemma same_thread_iff t u : same_thread t u = true <-> t = u.
Proof. destruct t, u. unfold same_thread; cbn. rewrite !andb_true_iff, !Z.eqb_eq. intuition congruence. Qed.

Lemma same_thread_spec t u : reflect (t = u) (same_thread t u).
Proof. apply iff_reflect. symmetry. apply same_thread_iff. Qed.

Lemma same_event_iff e f : same_event e f = true <-> e = f.
Proof.
  destruct e as [t i], f as [u j]. unfold same_event; cbn.
  rewrite andb_true_iff, same_thread_iff, Nat.eqb_eq. intuition congruence.
Qed.

Lemma same_event_spec e f : reflect (e = f) (same_event e f).
Proof. apply iff_reflect. symmetry. apply same_event_iff. Qed.

Lemma same_place_iff p q : same_place p q = true <-> p = q.
Proof. destruct p, q; cbn; rewrite ?andb_true_iff, ?Z.eqb_eq; intuition congruence. Qed.

Lemma same_footprint_iff a b : same_footprint a b = true <-> a = b.
Proof.
  destruct a, b. unfold same_footprint; cbn.
  rewrite !andb_true_iff, !Z.eqb_eq, same_place_iff. intuition congruence.
Qed.

(** * Tests *)

Definition touched (n : node) : option footprint := match what n with Memory _ _ f _ _ => Some f | _ => None end.

Definition qualified (n : node) : strength :=
  match what n with Memory _ s _ _ _ => s | Fencing o s => Strong o s | Other => Weak end.

Definition is_other (n : node) : bool := match what n with Other => true | _ => false end.
Definition is_read (n : node) : bool :=
  match what n with Memory (Read | Atom | Red) _ _ _ _ => true | _ => false end.
Definition is_write (n : node) : bool :=
  match what n with Memory (Write | Atom | Red) _ _ _ _ => true | _ => false end.
Definition is_red (n : node) : bool := match what n with Memory Red _ _ _ _ => true | _ => false end.
Definition is_any_fence (n : node) : bool := match what n with Fencing _ _ => true | _ => false end.
Definition is_sc (n : node) : bool := match what n with Fencing Sc _ => true | _ => false end.
Definition is_strong (n : node) : bool := match qualified n with Strong _ _ => true | Weak => false end.
Definition is_acquire (n : node) : bool := match qualified n with Strong o _ => acquiring o | Weak => false end.
Definition is_release (n : node) : bool := match qualified n with Strong o _ => releasing o | Weak => false end.

Definition spans (f : footprint) (p : place) (offset : Z) : bool :=
  same_place (place_of f) p && (offset_of f <=? offset) && (offset <? offset_of f + width_of f).

Definition covering (n : node) (p : place) (offset : Z) : bool :=
  match touched n with Some f => spans f p offset | None => false end.

(** If any byte is shared then the later of the two first bytes is. *)
Definition overlapping (m n : node) : bool :=
  match touched m, touched n with
  | Some a, Some b =>
      let first := Z.max (offset_of a) (offset_of b) in spans a (place_of a) first && spans b (place_of a) first
  | _, _ => false
  end.

Definition same_bytes (m n : node) : bool :=
  match touched m, touched n with Some a, Some b => same_footprint a b | None, None => true | _, _ => false end.

Definition seeing (m n : node) : bool :=
  match qualified m with
  | Weak => false
  | Strong _ Cta => (gpu (who m) =? gpu (who n)) && (block (who m) =? block (who n))
  | Strong _ Gpu => gpu (who m) =? gpu (who n)
  | Strong _ Sys => true
  end.

Definition mutually_strong (m n : node) : bool :=
  (same_thread (who m) (who n) || (seeing m n && seeing n m)) &&
  match touched m, touched n with Some a, Some b => same_footprint a b | _, _ => true end &&
  negb (same_event (event_of m) (event_of n)).

(** The two patterns, but for program order. *)
Definition release_shape (first w : node) : bool :=
  is_release first && is_write w && is_strong w && (is_any_fence first || (is_write first && same_bytes first w)).

Definition acquire_shape (r last : node) : bool :=
  is_acquire last && is_read r && is_strong r && negb (is_red r) && negb (is_red last) &&
  (is_any_fence last || (is_read last && same_bytes last r)).

Definition read_byte (n : node) (offset : Z) : Z :=
  match what n with Memory _ _ f v _ => byte v (offset - offset_of f) | _ => 0 end.

Definition written_byte (n : node) (offset : Z) : Z :=
  match what n with Memory _ _ f _ v => byte v (offset - offset_of f) | _ => 0 end.

Lemma spans_iff f p offset :
  spans f p offset = true <-> place_of f = p /\ offset_of f <= offset < offset_of f + width_of f.
Proof. unfold spans. rewrite !andb_true_iff, same_place_iff, Z.leb_le, Z.ltb_lt. tauto. Qed.

(** * Each test agrees with the model *)

Section Agreement.
  Variable G : graph.
  Local Notation at_ := (node_in G).

  Local Ltac by_label e :=
    unfold reads, writes, is_fence, is_sc_fence, kind_of, node_in;
    destruct (label_of G e) as [[[] | [] |] |]; cbn; split; intros given;
    repeat match type of given with ex _ => destruct given as [? given] end;
    solve [discriminate given | contradiction | repeat eexists].

  Lemma is_read_iff e : is_read (at_ e) = true <-> reads G e.
  Proof. by_label e. Qed.

  Lemma is_write_iff e : is_write (at_ e) = true <-> writes G e.
  Proof. by_label e. Qed.

  Lemma is_red_iff e : is_red (at_ e) = true <-> kind_of G e = Some Red.
  Proof. by_label e. Qed.

  Lemma is_any_fence_iff e : is_any_fence (at_ e) = true <-> is_fence G e.
  Proof. by_label e. Qed.

  Lemma is_sc_iff e : is_sc (at_ e) = true <-> is_sc_fence G e.
  Proof. by_label e. Qed.

  Lemma touched_eq e : touched (at_ e) = footprint_of G e.
  Proof. unfold footprint_of, node_in. now destruct (label_of G e) as [[] |]. Qed.

  Lemma qualified_eq e : qualified (at_ e) = strength_of G e.
  Proof. unfold strength_of, node_in. now destruct (label_of G e) as [[] |]. Qed.

  Lemma read_byte_eq e offset : read_byte (at_ e) offset = byte_read G e offset.
  Proof. unfold byte_read, node_in. now destruct (label_of G e) as [[] |]. Qed.

  Lemma written_byte_eq e offset : written_byte (at_ e) offset = byte_written G e offset.
  Proof. unfold byte_written, node_in. now destruct (label_of G e) as [[] |]. Qed.

  Lemma is_strong_iff e : is_strong (at_ e) = true <-> strong G e.
  Proof. unfold is_strong, strong. rewrite qualified_eq. now destruct (strength_of G e). Qed.

  Lemma is_acquire_iff e : is_acquire (at_ e) = true <-> acquires G e.
  Proof.
    unfold is_acquire, acquires. rewrite qualified_eq.
    destruct (strength_of G e); split; eauto; try easy; intros (? & ? & ? & ?); congruence.
  Qed.

  Lemma is_release_iff e : is_release (at_ e) = true <-> releases G e.
  Proof.
    unfold is_release, releases. rewrite qualified_eq.
    destruct (strength_of G e); split; eauto; try easy; intros (? & ? & ? & ?); congruence.
  Qed.

  Lemma covering_iff e p offset : covering (at_ e) p offset = true <-> covers G e p offset.
  Proof.
    unfold covering, covers. rewrite touched_eq. destruct (footprint_of G e) as [f |].
    - rewrite spans_iff. split; [eauto | now intros (? & [= ->] & ?)].
    - split; [easy | now intros (? & ? & ?)].
  Qed.

  Lemma overlapping_iff e f : overlapping (at_ e) (at_ f) = true <-> overlap G e f.
  Proof.
    unfold overlapping, overlap, covers. rewrite !touched_eq. split.
    - destruct (footprint_of G e) as [a |], (footprint_of G f) as [b |]; try easy.
      rewrite andb_true_iff, !spans_iff. intros [in_a in_b]. do 2 eexists. split; eauto.
    - intros (p & offset & (a & -> & <- & in_a) & (b & -> & same & in_b)).
      rewrite andb_true_iff, !spans_iff. repeat split; auto; lia.
  Qed.

  Lemma same_bytes_iff e f : same_bytes (at_ e) (at_ f) = true <-> footprint_of G e = footprint_of G f.
  Proof.
    unfold same_bytes. rewrite !touched_eq.
    destruct (footprint_of G e), (footprint_of G f); rewrite ?same_footprint_iff; intuition congruence.
  Qed.

  Lemma seeing_iff e f : seeing (at_ e) (at_ f) = true <-> sees G e f.
  Proof.
    unfold seeing, sees, who. rewrite qualified_eq. destruct (strength_of G e) as [| o s].
    - split; [easy | now intros (? & ? & ? & ?)].
    - transitivity (in_scope s (thread_of e) (thread_of f)).
      + destruct s; cbn; now rewrite ?andb_true_iff, ?Z.eqb_eq.
      + split; [eauto | now intros (? & ? & [= -> ->] & ?)].
  Qed.

  Lemma mutually_strong_iff e f : mutually_strong (at_ e) (at_ f) = true <-> morally_strong G e f.
  Proof.
    unfold mutually_strong, morally_strong. rewrite !touched_eq.
    rewrite !andb_true_iff, orb_true_iff, andb_true_iff, !seeing_iff, same_thread_iff.
    rewrite negb_true_iff, <- not_true_iff_false, same_event_iff. unfold who; cbn [event_of node_in].
    destruct (footprint_of G e), (footprint_of G f); rewrite ?same_footprint_iff; intuition (auto; congruence).
  Qed.

  Lemma release_pattern_iff first w :
    release_pattern G first w <-> release_shape (at_ first) (at_ w) = true /\ (first = w \/ po G first w).
  Proof.
    unfold release_pattern, release_shape. rewrite !andb_true_iff, orb_true_iff, andb_true_iff.
    rewrite is_release_iff, !is_write_iff, is_strong_iff, is_any_fence_iff, same_bytes_iff.
    split; [intros (? & ? & ? & [-> | ?]) |]; tauto.
  Qed.

  Lemma acquire_pattern_iff r last :
    acquire_pattern G r last <-> acquire_shape (at_ r) (at_ last) = true /\ (r = last \/ po G r last).
  Proof.
    unfold acquire_pattern, acquire_shape. rewrite !andb_true_iff, orb_true_iff, andb_true_iff.
    rewrite !negb_true_iff, <- !not_true_iff_false, !is_red_iff.
    rewrite is_acquire_iff, !is_read_iff, is_strong_iff, is_any_fence_iff, same_bytes_iff.
    split; [intros (? & ? & ? & ? & ? & [-> | ?]) |]; tauto.
  Qed.

  (** * Events that are not [Other] happen *)

  Definition acts (e : event) : Prop := is_other (at_ e) = false.

  Lemma acts_happens e : acts e -> happens G e.
  Proof. unfold acts, happens, node_in. now destruct (label_of G e). Qed.

  Lemma covers_acts e p offset : covers G e p offset -> acts e.
  Proof. rewrite <- covering_iff. unfold acts, covering, touched, is_other. now destruct (what _). Qed.

  Lemma reads_acts e : reads G e -> acts e.
  Proof. rewrite <- is_read_iff. unfold acts, is_read, is_other. now destruct (what _). Qed.

  Lemma writes_acts e : writes G e -> acts e.
  Proof. rewrite <- is_write_iff. unfold acts, is_write, is_other. now destruct (what _). Qed.

  Lemma sc_fence_acts e : is_sc_fence G e -> acts e.
  Proof. intros [s labelled]. unfold acts, node_in. now rewrite labelled. Qed.

  Lemma qualified_acts e o s : strength_of G e = Strong o s -> acts e.
  Proof. rewrite <- qualified_eq. unfold acts, qualified, is_other. now destruct (what _). Qed.

  Lemma hands_over_acts e f : hands_over G e f -> acts e /\ acts f.
  Proof. intros (_ & w & r & ((? & ? & ? & _) & _) & _ & ((? & ? & ? & _) & _)). eauto using qualified_acts. Qed.
End Agreement.
